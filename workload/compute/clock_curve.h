#pragma once

namespace echelon {

/// How a GPU's power follows its clock, which is a share of the highest. Power is `base` plus a part that
/// goes by clock x voltage squared. The voltage is least up to the `knee`, and rises in a line from there.
struct ClockCurve {
  static constexpr double kLeastClock = 0.3;

  double base = 0;
  double knee = 0.6;
  double least_voltage = 0.75;
  double crest = 1.3;   ///< A power limit acts on bursts, which are so many times the mean.
  double softness = 6;  ///< The higher, the more sharply mean power turns from the limit to the demand.

  /// Of that part at the highest clock.
  double dynamic_share(double clock) const;
  /// The inverse, from `least` to 1.
  double clock_for(double share, double least = kLeastClock) const;
};

/// A workload under one power limit.
struct LimitPoint {
  double limit = 0;
  double seconds = 0;
  double watts = 0;
};

/// The workload under a limit between two that it was measured at.
LimitPoint between_limits(const ClockCurve& curve, const LimitPoint& low, const LimitPoint& high,
                          double limit);

}  // namespace echelon
