#pragma once

#include <deque>
#include <limits>
#include <optional>
#include <vector>

#include "scheduler/plan/plan.h"

namespace echelon {

/// When an operation's data was ready to leave, and when it was over, in seconds.
struct Timing {
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  double ready = kNever;  ///< A receive has none,
  double end = kNever;    ///< and what does not use the network has neither.

  double first() const { return ready < kNever ? ready : end; }
};

double start_of(const std::vector<Timing>& timings);

/// What the latest iterations of one pattern show.
///
/// An operation's tail is the least time between its end and the next iteration's start, in the fastest
/// iterations. If a transfer ended 40 ms before the next iteration began, the work that depends on it needs
/// at most 40 ms. Serving the longest tail first repeats those iterations' order. So any order can be tried
/// for an iteration: it is kept if that was fast, and otherwise leaves no trace.
class TailEstimator {
 public:
  /// `next_start` is the first time of the iteration after it. Returns its length, if the times give one.
  std::optional<Seconds> add(const std::vector<Timing>& timings, double next_start);

  std::vector<Seconds> tails() const;
  /// Each transfer is due its tail before the iteration ends. It is known by its place, so it has no name.
  JobPlan plan() const;
  /// The median of the latest iterations'.
  Seconds length() const;

 private:
  struct Example {
    Seconds length;
    std::vector<Seconds> tails;
    int age = 0;  // In iterations.

    /// It grows with age, so that a lucky iteration gives way.
    Seconds rated_length() const;
  };

  void keep_if_fast(Example example);

  std::vector<Example> examples_;  // The best first.
  std::deque<Seconds> lengths_;
};

}  // namespace echelon
