#pragma once

#include <array>
#include <vector>

#include "scheduler/learn/paired_gain.h"
#include "scheduler/learn/schedule.h"

namespace echelon {

/// The gain over the baseline, from one rank's iterations in the blocks of compared_in(). A pair counts only
/// if both its blocks were seen whole. Not thread-safe.
class BlockComparison {
 public:
  void add(std::uint64_t iteration, Seconds length);

  std::size_t pairs() const { return pairs_.pairs(); }
  /// Of the time on the clock. Empty while it is too early to tell.
  std::optional<Gain> gain() const;
  /// Iterations that were far too long, on Echelon's side and on the baseline's.
  const std::array<std::size_t, 2>& interrupted() const { return interrupted_; }

 private:
  Seconds length_of_a_block(bool is_baseline);

  std::uint64_t pair_ = 0;
  std::array<std::vector<Seconds>, 2> blocks_;
  std::array<std::size_t, 2> interrupted_{};
  PairedGain pairs_;
  double rehashes_ = 0;              // The pairs between two of them share their luck.
  Seconds ours_{0};                  // These two are sums over the pairs, for one iteration of a side.
  std::array<Seconds, 2> excess_{};  // Of the long iterations.
};

}  // namespace echelon
