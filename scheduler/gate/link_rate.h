#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <optional>

#include "base/units.h"
#include "scheduler/gate/table.h"

namespace echelon {

/// The shortest time from posting a chunk to its acknowledgement, over the last two to four seconds.
class RoundTrip {
 public:
  /// Returns the shortest, this one included. A new `generation` forgets the others.
  Nanoseconds record(Nanoseconds sample, Nanoseconds now, std::uint32_t generation) {
    if (generation != generation_ || now - began_ > std::chrono::seconds(2)) {
      least_ = {sample, generation == generation_ ? least_[0] : sample};
      began_ = now;
      generation_ = generation;
    }
    least_[0] = std::min(least_[0], sample);
    return std::min(least_[0], least_[1]);
  }

 private:
  std::array<Nanoseconds, 2> least_{};
  Nanoseconds began_{0};
  std::uint32_t generation_ = 0;
};

/// The rate at which a gate takes its link to drain, in bytes a nanosecond.
///
/// Too high a rate costs order, and too low a rate costs bandwidth. So it starts at the most that the link
/// could carry, and falls only while most bytes are late: to just under the best rate delivered in the last
/// half second of that. If they stay late all the same, the queue is not the NIC's, and it doubles the rate.
/// Now and then it probes for more, and goes on for as long as deliveries follow.
///
/// Thread-safe, and no call waits: what comes while another thread is recording is dropped.
class LinkRate {
 public:
  static constexpr double kUnknown = std::numeric_limits<double>::infinity();

  struct Completion {
    Nanoseconds posted;
    Nanoseconds time;
    std::uint64_t acknowledged;  ///< By the whole NIC, so far.
    std::uint64_t empty_at;      ///< That count, when the NIC last had nothing to do, before this.
    std::uint64_t in_flight;     ///< Also the whole NIC's.
    std::uint32_t bytes;         ///< Of this completion.
    Nanoseconds round_trip;      ///< The connection's shortest.
    bool is_late;                ///< It took longer than that and the gate's window explain.
    bool gate_holds;             ///< Some connection is waiting.
  };

  /// `nominal` is the port's rate, where the device can be believed.
  explicit LinkRate(std::optional<BitRate> nominal);

  double value() const { return *value_; }
  /// What was delivered lately; the highest rate until that is known.
  double delivered() const { return *delivered_; }
  /// It changes when the connections' round trips should be measured anew. Never 0.
  std::uint32_t generation() const { return *generation_; }

  /// Returns bytes to leave out, so that what piled up at too high a rate drains.
  double record(const Completion& completion);
  /// For a connection that last saw `delivered`. If the rate has fallen far since, that may have been the
  /// doing of other peers, so it is taken back. A new connection brings a large probe.
  void recall(double delivered);

 private:
  /// From one completion to the next.
  struct Step {
    Nanoseconds time;
    double posted;
    double acknowledged;
    Nanoseconds on_the_link;  // What those bytes took to leave.
  };

  /// The bytes that left the NIC between two moments. They are heard of a round trip later, which differs by
  /// peer, so a sample stays open after its end. It counts only time in which the NIC had work.
  struct Sample {
    Nanoseconds start{0};
    Nanoseconds end = Nanoseconds::max();
    Nanoseconds time{0};
    Nanoseconds held{0};
    Nanoseconds longest_round_trip{0};
    double posted = 0;
    double bytes = 0;
    double late_bytes = 0;

    bool is_long_enough() const;
    void add(const Completion& completion, const Step& step);
  };

  struct Estimate {
    std::array<double, 3> spans{};  // The best rate in each of the latest, newest first.
    Nanoseconds span_age{0};
    std::array<double, 3> samples{};  // The latest, newest first.
    bool has_met_a_queue = false;
    bool has_just_fallen = false;  // Far, and no sample has been on time since.
    int late_samples = 0;          // In a row.
    double draining = 0;           // Bytes that were posted before the rate last fell.
    double excess = 0;             // Those of them that the gate has yet to make up for.
    double probe = 0;              // The share above the best that is being tried.
    double undelivered = 0;        // Bytes that it has put at the NIC.
    int samples_to_a_probe = 0;

    double best() const { return std::ranges::max(spans); }
    double median() const;

    void add(double rate, Nanoseconds late_time);
  };

  void take(const Sample& sample, double in_flight);
  double next_instalment(const Sample& sample);
  void settle(double excess, double in_flight);
  void probe_further();
  void probe_boldly();

  const double highest_;
  const double presumed_;  // What the link is taken to have just delivered, at a start.
  Relaxed<double> value_;
  Relaxed<double> delivered_;
  Relaxed<std::uint32_t> generation_;

  alignas(64) std::atomic_flag is_recording_;  // Whoever set it has the members below.
  Nanoseconds recorded_at_{0};
  bool was_holding_ = false;
  std::uint64_t acknowledged_ = 0;
  std::uint64_t posted_ = 0;
  Sample sample_;
  Estimate estimate_;
};

}  // namespace echelon
