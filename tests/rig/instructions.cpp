// Counts the instructions that a net transport runs in user space for a message, by single steps. That needs
// no performance counters, which an emulated guest lacks.

#include <dlfcn.h>
#include <fmt/core.h>
#include <link.h>

#include <csignal>

#include "nccl-plugin/driver/net.h"
#include "tests/rig/programs.h"
#include "tests/standin/debug_info.h"

namespace echelon::rig {
namespace {

std::atomic<std::uint64_t> steps;

template <typename Call>
std::uint64_t steps_of(Call call) {
  const std::uint64_t before = steps;
  // The trap flag, clear of the stack's red zone.
  asm volatile("lea -128(%%rsp), %%rsp; pushfq; orq $0x100, (%%rsp); popfq; lea 128(%%rsp), %%rsp" ::
                   : "memory", "cc");
  call();
  asm volatile("lea -128(%%rsp), %%rsp; pushfq; andq $~0x100, (%%rsp); popfq; lea 128(%%rsp), %%rsp" ::
                   : "memory", "cc");
  return steps - before;
}

const void* built_in_table(const std::string& path) {
  link_map* map = nullptr;
  dlinfo(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &map);
  return reinterpret_cast<void*>(
      map->l_addr + standin::DebugInfo(path).symbols_starting("ncclNetIb").at("ncclNetIb").address);
}

/// Each call comes when it can succeed at once, so no waiting is counted.
double steps_of_a_message(driver::Net& net, std::size_t size, int messages) {
  driver::Handle handle{};
  void* listener = net.listen(1, handle);
  void* sender = nullptr;
  void* receiver = nullptr;
  while (sender == nullptr || receiver == nullptr) {
    if (sender == nullptr) sender = net.connect(0, handle);
    if (receiver == nullptr) receiver = net.accept(listener);
  }
  std::vector<std::byte> source(size), sink(size);
  const driver::Message out{source.data(), size, net.register_memory(sender, source.data(), size)};
  const std::array in{driver::Message{sink.data(), size, net.register_memory(receiver, sink.data(), size)}};
  const auto when_it_succeeds = [](auto call) {
    for (bool succeeded = false;;) {
      std::this_thread::sleep_for(std::chrono::milliseconds(15));
      const std::uint64_t counted = steps_of([&] { succeeded = call(); });
      if (succeeded) return counted;
    }
  };
  constexpr int kWarmUp = 8;
  std::uint64_t total = 0;
  for (int message = -kWarmUp; message < messages; ++message) {
    void* receive = nullptr;
    void* send = nullptr;
    total += when_it_succeeds([&] { return (receive = net.receive(receiver, in, nullptr)) != nullptr; });
    total += when_it_succeeds([&] { return (send = net.send(sender, out, nullptr)) != nullptr; });
    total += when_it_succeeds([&] { return net.test(send, nullptr); });
    total += when_it_succeeds([&] { return net.test(receive, nullptr); });
    if (message < 0) total = 0;
  }
  return static_cast<double>(total) / messages;
}

}  // namespace

int run_instructions(const Options& options) {
  std::signal(SIGTRAP, [](int) { steps.fetch_add(1, std::memory_order_relaxed); });
  return run_processes(options, {0}, [&](int, const Nccl&) {
    const driver::PluginLibrary library("libnccl-net-echelon.so");
    driver::Net& ours = *driver::Net::open(library, driver::kNewestNetVersion).release();
    driver::Net& theirs = *new driver::Net(built_in_table(options.nccl), driver::kNewestNetVersion, -1);
    theirs.devices();
    fmt::print("{{\"ours\": {}, \"built_in\": {}}}\n",
               steps_of_a_message(ours, options.sizes.at(0), options.iterations),
               steps_of_a_message(theirs, options.sizes.at(0), options.iterations));
  });
}

}  // namespace echelon::rig
