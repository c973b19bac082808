#pragma once

#include <optional>

#include "base/units.h"

namespace echelon {

/// The moments at which a job's iterations should open: `phase` modulo `period`, on a clock that all
/// hosts share. Jobs that have a link in common keep out of each other's way by having different phases.
struct TimeSlots {
  /// No send is ever held longer than this, whatever a plan says.
  static constexpr Seconds kLongestPeriod{60};
  /// A period must give the links this much more time than the payload takes. Headers and acknowledgements
  /// need 6% on Ethernet, and a job that misses its slot loses a whole period.
  static constexpr double kRoomOnLinks = 1.08;

  Seconds period{0};
  Seconds phase{0};
};

/// Holds each iteration's first transfer until the job's slot, always for less than a period.
/// An iteration that is a little late goes at once, and catches up because the period has room to spare.
/// A later one waits for the next slot: it would run into its neighbour's, and make both later still.
///
/// A job that does not run as planned would only lose by waiting. So the timer reviews every
/// few iterations, and rests if they keep being too slow for it or spend too long held.
/// Reads no clock.
class SlotTimer {
 public:
  explicit SlotTimer(const TimeSlots& slots) : slots_(slots) {}

  /// Call once an iteration, when its first transfer is ready. Returns how long to hold it.
  Seconds hold(Seconds now);
  Seconds period() const { return slots_.period; }
  void set_phase(Seconds phase) { slots_.phase = phase; }
  bool resting() const { return rest_until_.has_value(); }

 private:
  void review(Seconds now);

  TimeSlots slots_;
  int failures_ = 0;  // Reviews in a row.
  int reviewed_ = 0;
  std::optional<Seconds> rest_until_;
  Seconds review_began_{0};
  Seconds held_{0};
};

}  // namespace echelon
