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
/// An operation's lead is the least time between its end and the next lap's start, in the fastest laps.
/// Whatever waits for it fitted in that time, and serving the longest lead first repeats those laps' order.
/// So any order can be tried for a lap: it is kept if the lap was fast, and otherwise leaves no trace.
class Laps {
 public:
  /// `next_start` is the first time of the lap after it.
  void add(const std::vector<Timing>& timings, double next_start, Mode mode, bool is_timed);

  std::vector<Seconds> leads() const;
  /// The median of the latest laps'.
  Seconds length() const;

  /// By mode: the mean length of its timed laps, without the slowest quarter. Zero if it had none.
  using Scores = std::array<Seconds, kModes>;
  Scores take_scores();

 private:
  struct Example {
    Seconds length;
    std::vector<Seconds> leads;
    int age = 0;  // In laps.

    /// It grows with age, so that a lucky lap gives way.
    Seconds rated_length() const;
  };

  void keep_if_fast(Example example);

  std::vector<Example> examples_;  // The best first.
  std::deque<Seconds> lengths_;
  std::array<std::vector<Seconds>, kModes> timed_;
};

/// The boldest mode that no safer one beats by more than the margin. A mode with no score cannot win, and
/// nothing can beat the standing one if that has none.
Mode best_of(const Laps::Scores& scores, double margin, Mode standing);

}  // namespace echelon
