#include "scheduler/learn/laps.h"

#include <algorithm>
#include <numeric>

namespace echelon {

double start_of(const std::vector<Timing>& timings) {
  double start = Timing::kNever;
  for (const Timing& timing : timings) start = std::min(start, timing.first());
  return start;
}

void Laps::add(const std::vector<Timing>& timings, double next_start, Mode mode, bool is_timed,
               bool teaches) {
  // Fewer forget how late an operation can be, and more follow a drift slowly.
  constexpr std::size_t kRemembered = 6;
  const double start = start_of(timings);
  if (next_start <= start || next_start == Timing::kNever) return;
  if (lengths_.size() == kRemembered) lengths_.pop_front();
  const Seconds length = lengths_.emplace_back(next_start - start);
  if (is_timed) timed_.at(static_cast<std::size_t>(mode)).push_back(length);
  if (!teaches) return;
  if (leads_.size() == kRemembered) leads_.pop_front();
  std::vector<Seconds>& leads = leads_.emplace_back();
  leads.reserve(timings.size());
  for (const Timing& timing : timings)
    leads.push_back(timing.end < Timing::kNever ? Seconds{next_start - timing.end} : length);
}

std::vector<Seconds> Laps::leads() const {
  if (leads_.empty()) return {};
  std::vector<Seconds> least = leads_.front();
  for (const std::vector<Seconds>& leads : leads_) {
    for (std::size_t position = 0; position < least.size(); ++position)
      least[position] = std::min(least[position], leads[position]);
  }
  return least;
}

Seconds Laps::length() const {
  std::vector<Seconds> lengths(lengths_.begin(), lengths_.end());
  std::sort(lengths.begin(), lengths.end());
  return lengths.empty() ? Seconds{0} : lengths[(lengths.size() - 1) / 2];
}

Laps::Scores Laps::take_scores() {
  Scores scores{};
  for (std::size_t mode = 0; mode < kModes; ++mode) {
    std::vector<Seconds>& lengths = timed_.at(mode);
    std::sort(lengths.begin(), lengths.end());
    lengths.resize(lengths.size() - lengths.size() / 4);
    if (!lengths.empty())
      scores.at(mode) = std::accumulate(lengths.begin(), lengths.end(), Seconds{0}) / lengths.size();
    lengths.clear();
  }
  return scores;
}

Mode best_of(const Laps::Scores& scores, double margin) {
  std::size_t best = 0;
  for (std::size_t mode = 1; mode < kModes; ++mode) {
    if (scores.at(mode) > Seconds{0} && scores.at(mode) * (1 + margin) < scores.at(best)) best = mode;
  }
  return static_cast<Mode>(best);
}

}  // namespace echelon
