#include "tests/plugin/host.h"

#include <dlfcn.h>

#include <algorithm>

#include "nccl-plugin/base/settings.h"

namespace {
std::atomic<bool> is_gate_clock_stopped;
timespec gate_clock_stopped_at;
}  // namespace

/// The plugin finds this before the C library's. Only the gates read that clock.
extern "C" __attribute__((visibility("default"))) int clock_gettime(clockid_t clock,
                                                                    timespec* time) noexcept {
  static const auto real = reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));
  if (clock != CLOCK_MONOTONIC_RAW || !is_gate_clock_stopped) return real(clock, time);
  *time = gate_clock_stopped_at;
  return 0;
}

namespace echelon::testing {

StoppedGateClock::StoppedGateClock() {
  clock_gettime(CLOCK_MONOTONIC_RAW, &gate_clock_stopped_at);
  is_gate_clock_stopped = true;
}

StoppedGateClock::~StoppedGateClock() { is_gate_clock_stopped = false; }

const std::string& transport() {
  static const std::string wanted = plugin::environment("TEST_TRANSPORT").value_or("tcp");
  return wanted;
}

Change::Change(const std::string& apply, std::string undo) : undo_(std::move(undo)) {
  if (std::system(apply.c_str()) != 0) throw std::runtime_error("this failed: " + apply);
}

Change::~Change() {
  if (std::system(undo_.c_str()) != 0) std::abort();
}

Log::Log() {
  driver::listen_to_log([this](abi::LogLevel, const std::string& line) {
    const std::lock_guard lock(mutex_);
    lines_.push_back(line);
  });
}

Log::~Log() { driver::listen_to_log(nullptr); }

std::vector<std::string> Log::lines_with(const std::string& text) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> lines = lines_;
  std::erase_if(lines, [&](const std::string& line) { return line.find(text) == std::string::npos; });
  return lines;
}

Host::Host(Variables variables, int net_version, int index, int traffic_class) {
  // DPDK's driver would split an interface's packets between two ports of one process.
  constexpr int kLinks = 12;
  static std::atomic<int> hosts;
  variables.insert(
      {{"ECHELON_TRANSPORT", transport()},
       {"ECHELON_GPUDIRECT", on_rdma() ? "off" : ""},
       {"NCCL_IB_HCA", "=rxe" + std::to_string(index)},
       {"NCCL_SOCKET_IFNAME", transport() == "dpdk" ? "=d" + std::to_string(hosts++ % kLinks) : "=lo"},
       {"NCCL_PROFILER_PLUGIN", ""},
       {"ECHELON_SHARED", "off"}});
  const ScopedEnvironment environment(variables);
  const TemporaryFolder folder;
  std::filesystem::copy_file(ECHELON_PLUGIN, folder / "plugin.so");
  library_ = std::make_unique<driver::PluginLibrary>(folder / "plugin.so");
  net_ = driver::Net::open(*library_, net_version, traffic_class);
}

Link::Link(Host& from_host, Host& to_host, std::size_t capacity, int from_device, int to_device)
    : from(from_host.net()), to(to_host.net()) {
  driver::Handle handle;
  connect(capacity, handle, to.listen(to_device, handle), from_device);
}

Link::Link(Host& from_host, Host& to_host, std::size_t capacity, driver::Handle& handle, void* listener)
    : from(from_host.net()), to(to_host.net()) {
  connect(capacity, handle, listener);
}

void Link::connect(std::size_t capacity, driver::Handle& handle, void* listener, int device) {
  await([&] {
    if (sender == nullptr) sender = from.connect(device, handle);
    if (receiver == nullptr) receiver = to.accept(listener);
    return sender != nullptr && receiver != nullptr;
  });
  to.close_listener(listener);
  source.resize(capacity);
  sink.resize(capacity);
  // The period is prime, so that a misplaced chunk shows, and no byte is 0.
  constexpr std::size_t kPeriod = 251;
  for (std::size_t i = 0; i < std::min(kPeriod, capacity); ++i) source[i] = i + 1;
  for (std::size_t done = kPeriod; done < capacity; done *= 2) {
    std::copy_n(source.data(), std::min(done, capacity - done), source.data() + done);
  }
  source_memory_ = from.register_memory(sender, source.data(), capacity);
  sink_memory_ = to.register_memory(receiver, sink.data(), capacity);
}

Link::~Link() {
  close_sender();
  close_receiver();
}

void Link::close_sender() {
  if (sender == nullptr) return;
  from.deregister_memory(sender, source_memory_);
  from.close_sender(sender);
  sender = nullptr;
}

void Link::close_receiver() {
  if (receiver == nullptr) return;
  to.deregister_memory(receiver, sink_memory_);
  to.close_receiver(receiver);
  receiver = nullptr;
}

void* Link::try_send(const Message& message, const Announced* operation) {
  if (operation == nullptr) return from.send(sender, message, nullptr);
  Profiler::Step step =
      operation->process == 0
          ? operation->profiler.step(operation->event, true, 0)
          : operation->profiler.relay(operation->context, operation->event, operation->process);
  return from.send(sender, message, &step);
}

void* Link::send(const Message& message, const Announced* operation) {
  void* request = nullptr;
  await([&] { return (request = try_send(message, operation)) != nullptr; });
  return request;
}

void* Link::receive(const std::vector<Message>& messages, const Announced* operation) {
  void* request = nullptr;
  await([&] {
    Profiler::Step step{};
    if (operation != nullptr) step = operation->profiler.step(operation->event, false, 0);
    return (request = to.receive(receiver, messages, operation != nullptr ? &step : nullptr)) != nullptr;
  });
  return request;
}

std::vector<int> Link::finish(std::vector<void*> sends, void* receive, std::size_t buffers) {
  std::vector<int> sizes(buffers, -1);
  await([&] {
    std::erase_if(sends, [&](void* request) { return from.test(request, nullptr); });
    if (receive != nullptr && to.test(receive, sizes.data())) receive = nullptr;
    return sends.empty() && receive == nullptr;
  });
  return sizes;
}

int Link::transfer(std::size_t size, const Announced* operation) {
  std::fill_n(sink.begin(), size, 0);
  void* request = receive({incoming(0, size)});
  return finish({send(outgoing(0, size), operation)}, request)[0];
}

void Link::complete(std::size_t size, const Announced& operation) {
  const Profiler::Step step = operation.profiler.step(operation.event, true, 0);
  void* request = receive({incoming(0, size)});
  void* sent = nullptr;
  await([&] {
    Profiler::Step next = operation.profiler.next_step(step, true);
    return (sent = from.send(sender, outgoing(0, size), &next)) != nullptr;
  });
  finish({sent}, request);
  operation.profiler.finish(step);
}

bool Link::arrived(std::size_t offset, std::size_t size) const {
  return std::equal(source.data() + offset, source.data() + offset + size, sink.data() + offset);
}

}  // namespace echelon::testing
