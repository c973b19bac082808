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
constexpr Nanoseconds kLongestOpening = std::chrono::seconds(1);
constexpr int kSamplesToSettle = 3;
constexpr int kSamplesToJudge = 10;
constexpr int kMemory = 8;  // In samples.

}  // namespace

void SpreadTrial::observe(std::uint64_t own, std::uint64_t delivered, bool was_busy, Fabric fabric,
                          Nanoseconds now) {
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
  const double all = std::exchange(sample_bytes_, 0);
  take(all / static_cast<double>(std::exchange(sample_time_, {}).count()),
       std::exchange(sample_own_, 0) / std::max(all, 1.0), fabric, now);
}

void SpreadTrial::set_spreading(bool spreads) {
  on_many_ = std::exchange(spreads_, spreads) ? rate_ : 0;
  samples_ = 0;
  busy_for_ = {};
}

/// Headers leave a sound link more than this share of its nominal rate.
bool SpreadTrial::falls_short() const { return rate_ < 0.85 * nominal_; }

bool SpreadTrial::wants_a_trial(Fabric fabric) const {
  constexpr double kFarShort = 0.4;
  constexpr double kClearlyLess = 0.9;
  if (fabric == Fabric::one_path || samples_ < 2) return false;
  // DCQCN may have slowed the first path while the others carried the load, and takes seconds to undo that.
  if (samples_ <= kMemory && rate_ < kClearlyLess * on_many_) return true;
  // Many connections at once are hashed fairly evenly. Under DCQCN, new queue pairs start at the link's rate
  // and set the settled ones back, which costs more than is left to gain. Between sites, a low rate comes
  // from the link between them or from NCCL's own window.
  const bool has_enough_paths =
      is_one_of_many(share_) && (is_far() || (fabric == Fabric::unknown && rate_ > kFarShort * nominal_));
  return busy_for_ >= wait_ && falls_short() && !has_enough_paths;
}

void SpreadTrial::take(double rate, double share, Fabric fabric, Nanoseconds now) {
  // What one path gives may change, as when a job has warmed up.
  constexpr Nanoseconds kTimeToMeasureAgain = std::chrono::minutes(1);
  // With no true rate, a connection that had an uplink to itself spreads too, and gives a little to its job.
  // But only where the network must be the limit: at higher rates, what it loses may be the host's own work.
  constexpr double kRateOfAnyHost = 0.125;
  const bool may_yield = fabric == Fabric::hashed && !is_nominal_true_ && on_one_path_ < kRateOfAnyHost;
  const double least_gain = may_yield ? 0.7 : 1.05;

  if (spreads_ && now - began_at_ < (is_opening_ ? kLongestOpening : kTimeToOpen))
    samples_ = std::min(samples_, kSamplesToSettle - 1);
  samples_ += samples_ < INT_MAX ? 1 : 0;
  share_ += (share - share_) / std::min(samples_, kMemory);
  // Paths are judged at every sample, so short samples need a longer memory, or chance would end them.
  const double memory =
      kMemory * (spreads_ ? std::max(samples_ * Seconds{kLongestSample} / busy_for_, 1.0) : 1);
  rate_ += (rate - rate_) / std::clamp<double>(samples_ - (spreads_ ? kSamplesToSettle : 0), 1, memory);
  if (spreads_) {
    if (samples_ >= kSamplesToJudge && rate_ < least_gain * on_one_path_) return give_up();
    if (busy_for_ < kTimeToMeasureAgain) return;
    set_spreading(false);
    wait_ = kSamplesToSettle * kLongestSample;
  } else if (wants_a_trial(fabric)) {
    set_spreading(true);
    on_one_path_ = rate_;
    began_at_ = now;
    is_opening_ = true;
    next_replacement_ = 2 * kSamplesToSettle * kLongestSample;
  }
}

void SpreadTrial::give_up() {
  const bool had_no_sample = samples_ == 0;
  set_spreading(false);
  // One that could get no path has seen nothing to go back to.
  if (had_no_sample) on_many_ = 0;
  wait_ = std::clamp<Nanoseconds>(4 * wait_, milliseconds(800), std::chrono::minutes(5));
}

bool SpreadTrial::take_a_wish_for_another_path() {
  if (!spreads_ || busy_for_ < next_replacement_ || !falls_short()) return false;
  next_replacement_ = busy_for_ + kSamplesToSettle * kLongestSample + busy_for_ / 4;
  return true;
}

}  // namespace echelon
