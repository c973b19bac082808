// Sends through the plugin's tagger, gate and watcher, over a wire that takes no time. Prints one JSON
// object.

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <tuple>

#include "bench/null_wire.h"
#include "nccl-plugin/base/process.h"
#include "nccl-plugin/connection/sender.h"

namespace {
thread_local std::uint64_t allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* block = std::malloc(size + 1)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept { std::free(block); }

namespace echelon::plugin {
namespace {

constexpr int kSendsInAnOperation = 8;      // One turn of NCCL's buffer.
constexpr std::uint32_t kSendBytes = 8192;  // One chunk, whatever the gate's budget.
constexpr std::uint32_t kTimedSendBytes = PathSet::kSustainedBytes;
constexpr int kOperations = 200'000;
constexpr int kOperationsInABurst = 2000;

double resident_megabytes() {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * getpagesize() / 1e6;
}

class Bench {
 public:
  std::uint64_t sending_allocations = 0;
  std::uint32_t send_bytes = kSendBytes;
  std::vector<double> megabytes;  // After every kOperations of the latest run.

  /// The nanoseconds for a send, with its operation's events on the proxy thread. Two communicators contest a
  /// gate.
  double time_of_a_send(int communicators, int operations, bool pipelined) {
    Gate nic(settings_.gate, std::nullopt);
    std::vector<std::pair<CommunicatorId, std::unique_ptr<Sender>>> senders;
    senders.reserve(2);
    for (int i = 0; i < std::max(communicators, 1); ++i)
      senders.emplace_back(tagger_.open_communicator(2, 2, i, false).communicator,
                           std::make_unique<Sender>(std::make_unique<NullWire>(), nic, tagger_, settings_));
    megabytes.clear();
    Nanoseconds total{0};
    std::vector<EventHandle> handles(kOperationsInABurst);
    for (int done = 0; done < operations; done += kOperationsInABurst) {
      for (std::size_t i = 0; i < handles.size() && communicators > 0; ++i) {
        const std::size_t which = i % senders.size();
        handles[i] = tagger_.announce({senders[which].first,
                                       0,
                                       which == 0 ? Operation::allreduce : Operation::allgather,
                                       -1,
                                       {1 << 20}});
      }
      const std::uint64_t before = allocations;
      const Nanoseconds began = now();
      for (std::size_t i = 0; i < handles.size(); ++i)
        carry(handles[i], *senders[i % senders.size()].second, pipelined);
      total += now() - began;
      if (done >= 2 * kOperationsInABurst) sending_allocations += allocations - before;
      if ((done + kOperationsInABurst) % kOperations == 0) megabytes.push_back(resident_megabytes());
      std::this_thread::sleep_for(std::chrono::milliseconds(4));  // No job has a million operations a second.
    }
    for (const auto& [communicator, sender] : senders) tagger_.close_communicator(communicator);
    return static_cast<double>(total.count()) / operations / kSendsInAnOperation;
  }

 private:
  /// A pipelined operation has all its sends open at once, as a large one does. Otherwise it has one at a
  /// time.
  void carry(EventHandle operation, Sender& sender, bool pipelined) {
    const EventHandle part =
        operation ? tagger_.proxy_operation({}, operation, process_id(), true) : operation;
    std::array<Request*, kSendsInAnOperation> requests;
    for (int send = 0, finished = 0; send < kSendsInAnOperation;) {
      if (part) Tagger::about_to_send(Tagger::proxy_step(part));
      requests[send++] = sender.send({.size = send_bytes}, nullptr);
      while (finished < send && (!pipelined || send == kSendsInAnOperation))
        finished += sender.test(*requests[finished], nullptr) ? 1 : 0;
    }
    if (part) tagger_.end_part(part);
  }

  const Settings settings_ = Settings::from_environment();
  Tagger tagger_{settings_};
};

}  // namespace
}  // namespace echelon::plugin

int main() {
  using namespace echelon::plugin;
  Bench& bench = *new Bench;  // Like the plugin's, it is never destroyed.
  std::string figures;
  for (const bool pipelined : {true, false}) {
    for (const auto& [name, communicators, bytes] : {std::tuple{"bare", 0, kSendBytes},
                                                     {"tagged", 1, kSendBytes},
                                                     {"timed", 1, kTimedSendBytes},
                                                     {"gated", 2, kSendBytes}}) {
      bench.send_bytes = bytes;
      const int operations = (!pipelined && communicators == 2 ? 5 : 1) * kOperations;
      figures += fmt::format(R"("{}_{}": {}, )", pipelined ? "pipelined" : "lone", name,
                             bench.time_of_a_send(communicators, operations, pipelined));
    }
  }
  fmt::print(R"({{{}"allocations": {}, "early_mb": {}, "last_mb": {}}})"
             "\n",
             figures, bench.sending_allocations, bench.megabytes.front(), bench.megabytes.back());
}
