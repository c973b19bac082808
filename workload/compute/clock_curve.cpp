#include "workload/compute/clock_curve.h"

#include <algorithm>
#include <cmath>

#include "base/bisection.h"

namespace echelon {

double ClockCurve::dynamic_share(double clock) const {
  const double voltage = least_voltage + (1 - least_voltage) * std::max(clock - knee, 0.0) / (1 - knee);
  return clock * voltage * voltage;
}

double ClockCurve::clock_for(double share, double least) const {
  if (share >= 1) return 1;
  return highest_that(least, 1, 44, [&](double clock) { return dynamic_share(clock) <= share; });
}

LimitPoint between_limits(const ClockCurve& curve, const LimitPoint& low, const LimitPoint& high,
                          double limit) {
  // Where no limit slows a workload, the ends differ only by noise, and this gives their mean.
  constexpr double kNoise = 0.01;
  constexpr double kLeastWatts = 5;
  const double demand = std::max(high.watts - curve.base, kLeastWatts) * curve.crest;
  // A GPU that cannot get down to its limit runs as if that were what it draws.
  const auto held_to = [&](double wanted) { return std::max(wanted, low.watts); };
  const auto cycle = [&](double wanted) {
    return 1 / curve.clock_for(std::max(held_to(wanted) - curve.base, kLeastWatts) / demand, 0);
  };
  const auto drawn = [&](double wanted) {
    return std::pow(
        std::pow(held_to(wanted), -curve.softness) + std::pow(curve.base + demand, -curve.softness),
        -1 / curve.softness);
  };
  const double slowed =
      (cycle(limit) - cycle(high.limit) + kNoise / 2) / (cycle(low.limit) - cycle(high.limit) + kNoise);
  const double raised =
      (drawn(limit) - drawn(low.limit) + kNoise / 2) / (drawn(high.limit) - drawn(low.limit) + kNoise);
  return {limit, std::lerp(high.seconds, low.seconds, slowed), std::lerp(low.watts, high.watts, raised)};
}

}  // namespace echelon
