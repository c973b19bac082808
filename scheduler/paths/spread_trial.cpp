#include "scheduler/paths/spread_trial.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace echelon {
namespace {

constexpr Nanoseconds kSample = std::chrono::milliseconds(100);
constexpr Nanoseconds kLongestUnused = std::chrono::seconds(30);
/// The first samples include the opening of the paths, and other hosts' doing the same.
constexpr int kSamplesToSettle = 3;
constexpr int kSamplesToJudge = 10;
constexpr int kLongestWait = 3000;

}  // namespace

void SpreadTrial::observe(std::uint64_t delivered, bool was_busy, Fabric fabric, Nanoseconds now) {
  const auto bytes = static_cast<double>(delivered - std::exchange(delivered_, delivered));
  const Nanoseconds time = now - std::exchange(observed_at_, now);
  if (!was_busy) {
    if (spreads_ && now - busy_at_ > kLongestUnused) std::tie(spreads_, samples_) = std::pair(false, 0);
    return;
  }
  busy_at_ = now;
  sample_bytes_ += bytes;
  if ((sample_time_ += time) < kSample) return;
  take(std::exchange(sample_bytes_, 0) / static_cast<double>(std::exchange(sample_time_, {}).count()),
       fabric);
}

/// Headers leave a sound link more than this share of its nominal rate.
bool SpreadTrial::falls_short() const { return rate_ < 0.85 * nominal_; }

void SpreadTrial::take(double rate, Fabric fabric) {
  constexpr int kMemory = 8;
  // What one path gives may change, as when a job has warmed up.
  constexpr int kSamplesToMeasureAgain = 600;
  // With no true rate, a connection that had an uplink to itself spreads too, and gives a little to its job.
  // But only where the network must be the limit: at higher rates, what it loses may be the host's own work.
  constexpr double kRateOfAnyHost = 0.125;
  const bool may_yield = fabric == Fabric::hashed && !is_nominal_true_ && on_one_path_ < kRateOfAnyHost;
  const double least_gain = may_yield ? 0.7 : 1.05;

  samples_ = std::min(samples_ + 1, kLongestWait);
  rate_ += (rate - rate_) / std::clamp(samples_ - (spreads_ ? kSamplesToSettle : 0), 1, kMemory);
  if (spreads_) {
    if (samples_ >= kSamplesToJudge && rate_ < least_gain * on_one_path_) return give_up();
    if (samples_ < kSamplesToMeasureAgain) return;
    spreads_ = false;
    samples_ = 0;
    samples_before_a_trial_ = kSamplesToSettle;
  } else if (fabric != Fabric::one_path && samples_ >= samples_before_a_trial_ && falls_short()) {
    spreads_ = true;
    on_one_path_ = rate_;
    samples_ = 0;
    next_replacement_ = 2 * kSamplesToSettle;
  }
}

void SpreadTrial::give_up() {
  spreads_ = false;
  samples_ = 0;
  samples_before_a_trial_ = std::min(4 * samples_before_a_trial_, kLongestWait);
}

bool SpreadTrial::take_a_wish_for_another_path() {
  if (!spreads_ || samples_ < next_replacement_ || !falls_short()) return false;
  next_replacement_ = samples_ + kSamplesToSettle + samples_ / 4;
  return true;
}

}  // namespace echelon
