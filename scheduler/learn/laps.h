#pragma once

#include <array>
#include <deque>
#include <limits>
#include <vector>

#include "scheduler/base/units.h"
#include "scheduler/learn/schedule.h"

namespace echelon {

/// When an operation's data was ready to leave, and when it was over, in seconds.
struct Timing {
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  double ready = kNever;  ///< A receive has none,
  double end = kNever;    ///< and what does not use the network has neither.

  double first() const { return ready < kNever ? ready : end; }
};

double start_of(const std::vector<Timing>& timings);

/// What the latest laps of one pattern show.
///
/// An operation's lead is the least time seen between its end and the next lap's start. Whatever waits for it
/// fitted in that time, so the lead bounds its longest path to the lap's end. Serving the longest lead first
/// holds back what seems able to wait; if it can, its lead shrinks further, and if not, the lap grows
/// instead.
class Laps {
 public:
  /// `next_start` is the first time of the lap after it. Laps that do not `teach` are only measured.
  void add(const std::vector<Timing>& timings, double next_start, Mode mode, bool is_timed, bool teaches);

  std::vector<Seconds> leads() const;
  /// The median of the latest laps'.
  Seconds length() const;

  /// By mode: the mean length of its timed laps, without the slowest quarter. Zero if it had none.
  using Scores = std::array<Seconds, kModes>;
  Scores take_scores();

 private:
  std::deque<std::vector<Seconds>> leads_;
  std::deque<Seconds> lengths_;
  std::array<std::vector<Seconds>, kModes> timed_;
};

/// The boldest mode that no safer one beats by more than the margin.
Mode best_of(const Laps::Scores& scores, double margin);

}  // namespace echelon
