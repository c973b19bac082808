#include "scheduler/paths/spread_trial.h"

#include <algorithm>

#include <climits>
#include <utility>

namespace echelon {
namespace {

using std::chrono::milliseconds;

/// A sample ends at the longest time, or once it has both the least time and bytes.
constexpr Nanoseconds kLongestSample = milliseconds(100);
constexpr Nanoseconds kShortestSample = milliseconds(4);
constexpr double kFewestBytes = 64 << 20;
constexpr Nanoseconds kLongestUnused = std::chrono::seconds(30);
/// A trial starts with the opening of the paths, and other hosts' doing the same.
constexpr Nanoseconds kTimeToOpen = milliseconds(150);
constexpr int kSamplesToSettle = 3;
constexpr int kSamplesToJudge = 10;

}  // namespace

void SpreadTrial::observe(std::uint64_t own, std::uint64_t delivered, bool was_busy, Fabric fabric, Nanoseconds now) {
  const auto bytes = static_cast<double>(delivered - std::exchange(delivered_, delivered));
  const Nanoseconds time = now - std::exchange(observed_at_, now);
  if (!was_busy) {
    if (spreads_ && now - busy_at_ > kLongestUnused) set_spreading(false);
    return;
  }
  busy_at_ = now;
  busy_for_ += time;
  sample_bytes_ += bytes;
  sample_own_ += static_cast<double>(own);
  sample_time_ += time;
  if (sample_time_ < (sample_bytes_ < kFewestBytes ? kLongestSample : kShortestSample)) return;
  share_ = std::exchange(sample_own_, 0) / std::max(sample_bytes_, 1.0);
  take(std::exchange(sample_bytes_, 0) / static_cast<double>(std::exchange(sample_time_, {}).count()), fabric, now);
}

void SpreadTrial::set_spreading(bool spreads) {
  spreads_ = spreads;
  samples_ = 0;
  busy_for_ = {};
}

/// Headers leave a sound link more than this share of its nominal rate.
bool SpreadTrial::falls_short() const { return rate_ < 0.85 * nominal_; }

void SpreadTrial::take(double rate, Fabric fabric, Nanoseconds now) {
  constexpr int kMemory = 8;
  // What one path gives may change, as when a job has warmed up.
  constexpr Nanoseconds kTimeToMeasureAgain = std::chrono::minutes(1);
  // With no true rate, a connection that had an uplink to itself spreads too, and gives a little to its job.
  // But only where the network must be the limit: at higher rates, what it loses may be the host's own work.
  constexpr double kRateOfAnyHost = 0.125;
  const bool may_yield = fabric == Fabric::hashed && !is_nominal_true_ && on_one_path_ < kRateOfAnyHost;
  const double least_gain = may_yield ? 0.7 : 1.05;

  if (spreads_ && now - began_at_ < kTimeToOpen) samples_ = std::min(samples_, kSamplesToSettle - 1);
  samples_ += samples_ < INT_MAX ? 1 : 0;
  rate_ += (rate - rate_) / std::clamp(samples_ - (spreads_ ? kSamplesToSettle : 0), 1, kMemory);
  if (spreads_) {
    if (samples_ >= kSamplesToJudge && rate_ < least_gain * on_one_path_) return give_up();
    if (busy_for_ < kTimeToMeasureAgain) return;
    set_spreading(false);
    wait_ = kSamplesToSettle * kLongestSample;
  } else if (fabric != Fabric::one_path && samples_ >= 2 && busy_for_ >= wait_ && falls_short()) {
    set_spreading(true);
    on_one_path_ = rate_;
    began_at_ = now;
    next_replacement_ = 2 * kSamplesToSettle;
  }
}

void SpreadTrial::give_up() {
  set_spreading(false);
  wait_ = std::clamp<Nanoseconds>(4 * wait_, milliseconds(800), std::chrono::minutes(5));
}

bool SpreadTrial::take_a_wish_for_another_path() {
  if (!spreads_ || samples_ < next_replacement_ || !falls_short()) return false;
  next_replacement_ = samples_ + kSamplesToSettle + samples_ / 4;
  return true;
}

}  // namespace echelon
