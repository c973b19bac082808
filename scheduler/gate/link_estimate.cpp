#include "scheduler/gate/link_estimate.h"

#include <algorithm>

namespace echelon {
namespace {

/// Long enough to span a training iteration, with its quiet and its busy moments.
constexpr Nanoseconds kEpoch = std::chrono::seconds(10);

}  // namespace

void RoundTripEstimate::record(Nanoseconds posted, Nanoseconds acknowledged, bool nic_was_empty) {
  if (nic_was_empty) {
    ++clean_samples_;
    if (epoch_samples_++ == 0) epoch_began_ = posted;
    if (epoch_samples_ > kSamplesPerEpoch && posted - epoch_began_ > kEpoch) {
      least_ = {Nanoseconds::max(), least_[0]};
      epoch_samples_ = 0;
    }
  }
  least_[0] = std::min(least_[0], acknowledged - posted);
}

bool RateEstimate::record(std::uint64_t bytes, Nanoseconds elapsed, std::uint64_t least_bytes,
                          Nanoseconds least_time) {
  sample_bytes_ += bytes;
  sample_time_ += elapsed;
  if (sample_bytes_ < least_bytes || sample_time_ <= least_time) return false;

  const double sample = static_cast<double>(sample_bytes_) / Seconds(sample_time_).count();
  epoch_time_ += sample_time_;
  if (epoch_time_ > kEpoch) {
    highest_ = {0, highest_[0]};
    epoch_time_ = {};
  }
  // Acknowledgements that are reaped late inflate one sample at the cost of its neighbour.
  highest_[0] = std::max(highest_[0], std::min(sample, previous_sample_));
  previous_sample_ = sample;
  sample_bytes_ = 0;
  sample_time_ = {};
  return true;
}

void BudgetProbe::on_sample(double rate, double budget) {
  constexpr int kSamplesPerTrial = 3;
  constexpr int kMostSamplesBetweenTrials = 256;
  constexpr double kWorthwhileGain = 1.05;
  constexpr Seconds kAmple{2e-3};  // A budget that lasts this long covers any such delay.
  if (--samples_left_ > 0) return;

  if (trial_budget_ > 0) {
    const bool helped = rate > kWorthwhileGain * rate_before_;
    if (helped) proven_ = Seconds{trial_budget_ / rate};
    samples_between_trials_ = helped ? 1 : std::min(8 * samples_between_trials_, kMostSamplesBetweenTrials);
    trial_budget_ = 0;
  } else if (budget < kAmple.count() * rate) {
    trial_budget_ = 2 * budget;
    rate_before_ = rate;
  }
  samples_left_ = trial_budget_ > 0 ? kSamplesPerTrial : samples_between_trials_;
}

}  // namespace echelon
