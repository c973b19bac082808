// Counts the instructions that a net transport runs in user space for a message, by single steps. That needs
// no performance counters, which an emulated guest lacks.

#include <fmt/core.h>

#include <csignal>

#include "tests/rig/programs.h"
#include "tests/rig/through_the_abi.h"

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

/// Each call comes when it can succeed at once, so no waiting is counted.
double steps_of_a_message(driver::Net& net, std::size_t size, int messages) {
  const Ends ends = connect_to_itself(net);
  void* const sender = ends.sender;
  void* const receiver = ends.receiver;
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
  return run_processes(options, {{}}, [&](int, const Nccl&) {
    driver::Net& ours = open_the_plugin();
    driver::Net& theirs = open_built_in(options.nccl, "ncclNetIb");
    fmt::print("{{\"ours\": {}, \"built_in\": {}}}\n",
               steps_of_a_message(ours, options.sizes.at(0), options.iterations),
               steps_of_a_message(theirs, options.sizes.at(0), options.iterations));
  });
}

}  // namespace echelon::rig
