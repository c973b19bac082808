#include "scheduler/learn/block_comparison.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "scheduler/paths/path_set.h"

namespace echelon {

void BlockComparison::add(std::uint64_t iteration, Seconds length) {
  const std::optional<ComparedIteration> compared = compared_in(iteration);
  // A block's first iteration overlaps the last of the other side.
  if (!compared || compared->place == 0) return;
  if (std::exchange(pair_, compared->pair) != compared->pair) blocks_ = {};
  blocks_.at(compared->is_baseline ? 1 : 0).push_back(length);
  if (blocks_[0].size() + blocks_[1].size() < 2 * (ComparedIteration::kInABlock - 1)) return;
  const Seconds ours = length_of_a_block(false);
  const Seconds baseline = length_of_a_block(true);
  pairs_.add(baseline, ours);
  ours_ += ours;
  rehashes_ += std::min(ComparedIteration::kInABlock * (ours + baseline) / PathSet::kBetweenRehashes, 1.0);
}

/// An interruption falls on either side by chance, so each is given half of all. It cannot be left out: where
/// a job's layers are alike, what repeats is a layer, and the long ones hold the rest of its iterations.
std::optional<Gain> BlockComparison::gain() const {
  const std::optional<Gain> gain = pairs_.gain(1 + static_cast<std::size_t>(rehashes_));
  if (!gain) return std::nullopt;
  const auto with = [&](double ratio, Seconds on_ours, Seconds on_theirs) {
    return (ratio * ours_ + on_theirs) / (ours_ + on_ours);
  };
  const Seconds half = (excess_[0] + excess_[1]) / 2;
  const Gain shared{with(gain->estimate, half, half), with(gain->low, half, half),
                    with(gain->high, half, half)};
  // If far more fall on Echelon's side than chance would have it, they may be its doing.
  constexpr double kDeviations = 1.65;
  const auto [ours, theirs] = std::pair<double, double>(interrupted_[0], interrupted_[1]);
  if (ours - theirs <= kDeviations * std::sqrt(ours + theirs) || excess_[0] < excess_[1]) return shared;
  return Gain{with(gain->estimate, excess_[0], excess_[1]), with(gain->low, excess_[0], excess_[1]),
              shared.high};
}

Seconds BlockComparison::length_of_a_block(bool is_baseline) {
  static_assert(ComparedIteration::kInABlock == 3);
  // A checkpoint, or anything else that is no part of a usual iteration.
  constexpr double kInterrupted = 1.5;
  const std::size_t side = is_baseline ? 1 : 0;
  const auto [shorter, longer] = std::ranges::minmax(blocks_.at(side));
  if (longer <= kInterrupted * shorter) return (shorter + longer) / 2;
  ++interrupted_.at(side);
  excess_.at(side) += (longer - shorter) / 2;
  return shorter;
}

}  // namespace echelon
