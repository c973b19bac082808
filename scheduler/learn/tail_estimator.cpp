#include "scheduler/learn/tail_estimator.h"

#include <algorithm>

#include "base/median.h"

namespace echelon {

double start_of(const std::vector<Timing>& timings) {
  double start = Timing::kNever;
  for (const Timing& timing : timings) start = std::min(start, timing.first());
  return start;
}

std::optional<Seconds> TailEstimator::add(const std::vector<Timing>& timings, double next_start) {
  constexpr std::size_t kLatestLengths = 6;
  const double start = start_of(timings);
  if (next_start <= start || next_start == Timing::kNever) return std::nullopt;
  if (lengths_.size() == kLatestLengths) lengths_.pop_front();
  const Seconds length = lengths_.emplace_back(next_start - start);
  std::vector<Seconds> tails;
  tails.reserve(timings.size());
  for (const Timing& timing : timings)
    tails.push_back(timing.end < Timing::kNever ? Seconds{next_start - timing.end} : length);
  keep_if_fast({length, std::move(tails)});
  return length;
}

Seconds TailEstimator::Example::rated_length() const {
  constexpr double kGrowthInAnIteration = 0.001;
  return length * (1 + kGrowthInAnIteration * age);
}

void TailEstimator::keep_if_fast(Example example) {
  // Fewer forget how late an operation can be, and more take up a better order slowly.
  constexpr std::size_t kMostExamples = 6;
  // A job that has slowed down for good never beats its old iterations. They do outlast a trial.
  constexpr int kOldest = 40;
  for (Example& older : examples_) ++older.age;
  std::erase_if(examples_, [](const Example& older) { return older.age > kOldest; });
  examples_.push_back(std::move(example));
  std::stable_sort(examples_.begin(), examples_.end(),
                   [](const Example& a, const Example& b) { return a.rated_length() < b.rated_length(); });
  if (examples_.size() > kMostExamples) examples_.pop_back();
}

std::vector<Seconds> TailEstimator::tails() const {
  // Early on, even the best six include iterations in a bad order.
  constexpr double kMostOverTheBest = 1.03;
  if (examples_.empty()) return {};
  std::vector<Seconds> least = examples_.front().tails;
  for (const Example& example : examples_) {
    if (example.rated_length() > kMostOverTheBest * examples_.front().rated_length()) break;
    for (std::size_t position = 0; position < least.size(); ++position)
      least[position] = std::min(least[position], example.tails[position]);
  }
  return least;
}

JobPlan TailEstimator::plan() const {
  const std::vector<Seconds> least = tails();
  JobPlan plan{.iteration = length(), .flows = {{}}};
  plan.transfers.reserve(least.size());
  for (const Seconds tail : least) plan.transfers.push_back({.ideal_finish = plan.iteration - tail});
  return plan;
}

Seconds TailEstimator::length() const { return lengths_.empty() ? Seconds{0} : median_of(lengths_); }

}  // namespace echelon
