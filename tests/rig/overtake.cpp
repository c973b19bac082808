#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>
#include <utility>

#include "base/clock.h"
#include "tests/rig/programs.h"

namespace echelon::rig {
namespace {

struct Shared {
  std::array<Meeting, 2> meetings;
  Counter receives_posted;
  Counter sends_arrived;
  Nanoseconds arrived_at;
  Counter verdicts;  // Rank 0 decides for both ranks whether each further all-reduce runs.
  std::atomic<std::uint32_t> reductions;
};

class Overtake {
 public:
  Overtake(const Options& options, Shared& shared, int rank, const Nccl& nccl)
      : shared_(shared),
        rank_(rank),
        send_(send_of(options.sizes.at(0), rank)),
        reduce_(allreduce_of(options.sizes.at(1))),
        urgent_(nccl, shared.meetings[0], rank, 2, {options.sizes[0]}),
        bulk_(nccl, shared.meetings[1], rank, 2, {options.sizes[1]}),
        random_(options.seed) {
    urgent_.run_checked(send_, 0);
    bulk_.run_checked(reduce_, 0);
  }

  /// From the call on rank 0 to the last byte on rank 1, each after a random pause. Rank 0 has the times.
  std::vector<double> time_sends(int count, double longest_pause_s) {
    std::vector<double> times;
    for (int i = 0; i < count; ++i) {
      urgent_.fill(send_, ++sends_);
      if (rank_ == 0) {
        shared_.receives_posted.await(sends_);
        std::this_thread::sleep_for(
            Seconds{std::uniform_real_distribution(0.5, 1.0)(random_) * longest_pause_s});
        const Nanoseconds issued = now();
        urgent_.enqueue(send_);
        shared_.sends_arrived.await(sends_);
        times.push_back(Seconds(shared_.arrived_at - issued).count());
      } else {
        urgent_.enqueue(send_);
        urgent_.stream().enqueue([this] {
          shared_.arrived_at = now();
          shared_.sends_arrived.raise();
        });
        shared_.receives_posted.raise();
      }
      urgent_.synchronize();
      urgent_.verify(send_, sends_);
    }
    return times;
  }

  /// Keeps two all-reduces queued until `stop`, and returns how many ran.
  std::uint32_t saturate(const std::atomic<bool>& stop) {
    std::uint32_t count = 0;
    for (Stream::Mark previous = bulk_.stream().mark();; ++count) {
      if (rank_ == 0) {
        if (!stop) ++shared_.reductions;
        shared_.verdicts.raise();
      }
      shared_.verdicts.await(count + 1);
      if (shared_.reductions == count) break;
      bulk_.enqueue(reduce_);
      std::exchange(previous, bulk_.stream().mark()).wait();
    }
    bulk_.synchronize();
    return count;
  }

  void verify_reduction() { bulk_.verify(reduce_, 0); }

 private:
  Shared& shared_;
  int rank_;
  Call send_;
  Call reduce_;
  Comm urgent_;
  Comm bulk_;
  std::mt19937 random_;
  std::uint32_t sends_ = 0;
};

}  // namespace

int run_overtake(const Options& options) {
  Shared& shared = shared_array<Shared>(1)[0];
  return run_ranks(options, [&](int rank, const Nccl& nccl) {
    Overtake overtake(options, shared, rank, nccl);
    const std::vector<double> alone = overtake.time_sends(options.iterations, 0.2);

    std::atomic<bool> stop = false;
    const Nanoseconds began = now();
    auto reductions = std::async(std::launch::async, [&] { return overtake.saturate(stop); });
    const std::vector<double> contended = overtake.time_sends(options.iterations, 1.0);
    stop = true;
    // With two ranks, an all-reduce sends its whole size each way.
    const std::size_t bytes = reductions.get() * options.sizes[1] + options.iterations * options.sizes[0];
    const Seconds elapsed = now() - began;
    overtake.verify_reduction();
    if (rank != 0) return;
    const nlohmann::json result = {
        {"alone_s", alone},
        {"contended_s", contended},
        {"link_bits_per_second", 8.0 * static_cast<double>(bytes) / elapsed.count()}};
    fmt::print("{}\n", result.dump());
  });
}

}  // namespace echelon::rig
