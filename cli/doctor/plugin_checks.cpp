#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>

#include <csignal>
#include <numeric>

#include "base/descriptor.h"
#include "base/input_file.h"
#include "base/text.h"
#include "bench/driver/launcher.h"
#include "bench/driver/net.h"
#include "cli/doctor/checks.h"
#include "sim/report/json.h"

namespace echelon::cli {
namespace {

constexpr unsigned kPatienceSeconds = 30;
constexpr std::size_t kProbeWords = 1 << 18;

void send_to_itself(driver::Net& net, int device) {
  driver::Handle handle{};
  void* const listener = net.listen(device, handle);
  void* sender = nullptr;
  void* receiver = nullptr;
  while (sender == nullptr || receiver == nullptr) {
    if (sender == nullptr) sender = net.connect(device, handle);
    if (receiver == nullptr) receiver = net.accept(listener);
  }
  std::vector<std::uint32_t> wanted(kProbeWords), received(kProbeWords);
  std::iota(wanted.begin(), wanted.end(), 1);
  std::vector<std::uint32_t> sent = wanted;
  constexpr std::size_t kSize = kProbeWords * sizeof(std::uint32_t);
  const driver::Message from{sent.data(), kSize, net.register_memory(sender, sent.data(), kSize)};
  const driver::Message into{received.data(), kSize, net.register_memory(receiver, received.data(), kSize)};
  void* send = nullptr;
  void* receive = nullptr;
  for (bool has_sent = false, has_received = false; !has_sent || !has_received;) {
    if (receive == nullptr) receive = net.receive(receiver, {&into, 1}, nullptr);
    if (send == nullptr) send = net.send(sender, from, nullptr);
    has_sent = has_sent || (send != nullptr && net.test(send, nullptr));
    has_received = has_received || (receive != nullptr && net.test(receive, nullptr));
  }
  net.deregister_memory(sender, from.memory);
  net.deregister_memory(receiver, into.memory);
  net.close_sender(sender);
  net.close_receiver(receiver);
  net.close_listener(listener);
  if (received != wanted) throw std::runtime_error("the bytes that arrived are not those that were sent");
}

using Tell = std::function<void(const Finding&)>;

void try_plugin(const std::filesystem::path& file, const Tell& tell) {
  using Level = Finding::Level;
  // The plugin's warnings end in their remedies. One that ends its start comes again as an error.
  std::vector<Finding> said;
  driver::listen_to_log([&](abi::LogLevel level, const std::string& line) {
    const std::string text(trim(line.substr(line.find(':') + 1)));
    said.push_back({"plugin", text, level == abi::LogLevel::warn ? Level::warning : Level::ok});
  });
  std::string subject = "plugin";
  try {
    const driver::PluginLibrary library(file);
    const auto net = driver::Net::open(library, driver::kNewestNetVersion);
    driver::listen_to_log({});
    std::ranges::for_each(said, tell);
    for (int device = 0; device < net->devices(); ++device) {
      const auto properties = net->properties(device);
      subject = fmt::format("device {}", properties.name);
      send_to_itself(*net, device);
      tell({subject, fmt::format("{}, {}; it carried {} to itself intact",
                                 to_string(BitRate{1e6 * properties.megabits_per_second}),
                                 properties.memory_kinds == abi::kHostMemory ? "host memory only"
                                                                             : "reaches GPU memory",
                                 to_string(Bytes{4 * kProbeWords}))});
    }
  } catch (const std::exception& error) {
    driver::listen_to_log({});
    tell({subject, error.what(), Level::problem,
          "Mend that, or choose another ECHELON_TRANSPORT, NCCL_SOCKET_IFNAME or NCCL_IB_HCA."});
  }
}

}  // namespace

void check_plugin(const std::filesystem::path& library, Findings& findings) {
  std::error_code absent;
  if (!std::filesystem::exists(library, absent))
    return findings.problem("plugin", library.string() + " does not exist",
                            "Install Echelon again, or name the library with --plugin.");
  const Descriptor lines(memfd_create("findings", 0));
  const int status = driver::run_in_children(1, [&](int) {
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    for (const char* name : {"ECHELON_PLAN", "ECHELON_RECORD"}) unsetenv(name);  // Those are a rank's.
    alarm(kPatienceSeconds);
    try_plugin(library, [&](const Finding& one) {
      dprintf(*lines, "%s", sim::to_line({one.subject, one.text, one.level, one.remedy}).c_str());
    });
    return 0;
  });
  for (const std::string& line :
       split(read_input_file(fmt::format("/proc/self/fd/{}", *lines), {1 << 24}), '\n')) {
    const sim::Json one = sim::Json::parse(line);
    findings.push_back({one[0], one[1], one[2], one[3]});
  }
  if (status == 0) return;
  findings.problem("plugin",
                   status == 128 + SIGALRM
                       ? fmt::format("a transfer on this host did not end within {} s", kPatienceSeconds)
                       : "it crashed",
                   "Check the firewall; `NCCL_DEBUG=INFO echelon bench allreduce` shows how far it gets.");
}

}  // namespace echelon::cli
