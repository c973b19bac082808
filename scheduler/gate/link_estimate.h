#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>

#include "scheduler/base/units.h"

namespace echelon {

/// The shortest recent time from posting a chunk to its acknowledgement.
///
/// Chunks that queued behind our own would report that queue, and a budget built on them would feed
/// itself. So any chunk may lower the estimate, but only those posted to an empty NIC make it age.
class RoundTripEstimate {
 public:
  void record(Nanoseconds posted, Nanoseconds acknowledged, bool nic_was_empty);
  std::optional<Nanoseconds> value() const {
    const Nanoseconds least = std::min(least_[0], least_[1]);
    return least != Nanoseconds::max() ? std::optional(least) : std::nullopt;
  }
  /// True once several chunks have found the NIC empty.
  bool settled() const { return clean_samples_ >= kSamplesPerEpoch; }

 private:
  static constexpr std::uint64_t kSamplesPerEpoch = 16;
  std::array<Nanoseconds, 2> least_{Nanoseconds::max(), Nanoseconds::max()};  // This epoch and the last.
  std::uint64_t clean_samples_ = 0;
  std::uint64_t epoch_samples_ = 0;
  Nanoseconds epoch_began_{0};
};

/// The highest rate that a NIC has recently sustained while it had a backlog.
class RateEstimate {
 public:
  /// Adds bytes that took `elapsed` to be acknowledged. True when that closes a sample, which needs both
  /// minimums.
  bool record(std::uint64_t bytes, Nanoseconds elapsed, std::uint64_t least_bytes, Nanoseconds least_time);
  /// In bytes a second; 0 until it is known.
  double value() const { return std::max(highest_[0], highest_[1]); }

 private:
  std::uint64_t sample_bytes_ = 0;
  Nanoseconds sample_time_{0};
  double previous_sample_ = 0;
  std::array<double, 2> highest_{};  // This epoch and the last.
  Nanoseconds epoch_time_{0};        // Counts only time with a backlog.
};

/// Now and then tries twice the budget, and keeps it if the rate rises.
///
/// The shortest round trip leaves out polling delays and longer paths. A budget that is too small
/// for those lowers the very rate that it is computed from, so only a trial can show the loss.
class BudgetProbe {
 public:
  /// Call as each rate sample closes. Rates are in bytes a second.
  void on_sample(double rate, double budget);
  /// The least budget that the trials call for.
  double floor(double rate) const { return std::max(trial_budget_, proven_.count() * rate); }

 private:
  Seconds proven_{0};
  double trial_budget_ = 0;  // 0 between trials.
  double rate_before_ = 0;
  int samples_left_ = 2;
  int samples_between_trials_ = 2;
};

}  // namespace echelon
