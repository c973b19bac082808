#include "scheduler/learn/path_check.h"

#include <algorithm>
#include <utility>

#include "base/median.h"

namespace echelon {
namespace {

/// Iterations are judged in windows, by the median, which a checkpoint does not move.
constexpr std::size_t kFewestInAWindow = 8;
constexpr std::size_t kMostInAWindow = 4096;
constexpr Seconds kShortestWindow{0.1};
constexpr double kClearlyLonger = 1.02;
/// DCQCN takes about this long to forget the marks that further paths caused.
constexpr Seconds kTimeToRecover{4};
/// By then the connections have closed the paths that slow even themselves.
constexpr Seconds kTimeForOwnTrials{2};

}  // namespace

void PathCheck::restart(bool has_sizes) {
  if (votes_.bars_paths()) votes_.change_sides_on_paths();
  follow_the_votes();
  has_sizes_ = has_sizes;
  is_unsettled_ = false;
  changes_ = 0;
  side_ = {};
  on_the_other_side_.reset();
}

void PathCheck::follow_the_votes() {
  if (is_barred_ == votes_.bars_paths()) return;
  is_barred_ = !is_barred_;
  is_unsettled_ = true;
  ++changes_;
  on_the_other_side_ = std::exchange(side_, {}).iteration;
}

void PathCheck::add(Seconds iteration) {
  follow_the_votes();
  side_.window.push_back(iteration);
  side_.window_time += iteration;
  side_.time += iteration;
  if (side_.window.size() < (side_.window_time < kShortestWindow ? kMostInAWindow : kFewestInAWindow)) return;
  const Seconds median = median_of(side_.window);
  side_.window.clear();
  side_.window_time = {};
  // A passing slowdown must not stand for what a side gives, or the job would not come back to it.
  side_.iteration = std::min(median, kClearlyLonger * side_.iteration.value_or(median));
  // Until one path has been measured, the job's best stands in. A job that falls behind that is worth a
  // check.
  if (has_sizes_ && changes_ == 0) on_the_other_side_ = std::min(median, on_the_other_side_.value_or(median));
  if (!should_change_sides(median)) return;
  votes_.change_sides_on_paths();
  follow_the_votes();
}

bool PathCheck::should_change_sides(Seconds median) {
  // What the other side gave goes stale. Measuring it again takes 3% of the time at first, and then less.
  constexpr int kFirstPatience = 32;
  constexpr int kMostDoublings = 3;
  const Seconds time_to_measure = std::max(kTimeToRecover, median * kFewestInAWindow);
  const bool is_slower = on_the_other_side_ && median > kClearlyLonger * *on_the_other_side_;
  side_.slower_in_a_row = is_slower ? side_.slower_in_a_row + 1 : 0;
  is_unsettled_ = is_unsettled_ && is_barred_ && is_slower;
  if (side_.time > time_to_measure * (kFirstPatience << std::min(changes_ / 2, kMostDoublings))) return true;
  if (is_barred_) return is_slower && side_.time >= kTimeToRecover;
  // A bar is costly where paths help, so it takes two slow windows to set one, and one to lift it.
  return side_.slower_in_a_row >= 2 && side_.time >= kTimeForOwnTrials;
}

}  // namespace echelon
