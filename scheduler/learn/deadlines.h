#pragma once

#include <limits>
#include <span>
#include <vector>

namespace echelon {

/// When an operation's data was ready to leave, and when it was over, in seconds.
struct Timing {
  static constexpr double kNever = std::numeric_limits<double>::infinity();

  double ready = kNever;  ///< A receive has none,
  double end = kNever;    ///< and what does not use the network has neither.

  double first() const { return ready < kNever ? ready : end; }
};

/// One iteration as a rank saw it. Times count from its first operation, and the next one's comes at
/// `length`.
struct Lap {
  std::vector<Timing> timings;
  double length = 0;
};

/// For each operation, how long before the next iteration it has to be over, as far as the laps show.
///
/// An event may be waiting for another only if it came after it in every lap, and then needs no longer than
/// the least time ever seen between them. The longest path of such waits to the iteration's end is the
/// operation's lead. Holding an operation back for a lap thus shows what does not wait for it.
std::vector<double> leads_in(std::span<const Lap* const> laps);

}  // namespace echelon
