#pragma once

#include <algorithm>

namespace echelon::sim {

/// Learns y = level + slope x by recursive least squares, forgetting old points so that the line follows a
/// curve. Both are of order one, and noise is a few percent.
class LineFit {
 public:
  explicit LineFit(double slope) : slope_(slope) {}

  double at(double x) const { return level_ + slope_ * x; }
  double slope() const { return slope_; }

  void add(double x, double y) {
    constexpr double kMemory = 0.92;
    const double with_level = level_variance_ + covariance_ * x;
    const double with_slope = covariance_ + slope_variance_ * x;
    const double scale = 1 / (1 + with_level + with_slope * x);
    const double error = y - at(x);
    level_ += scale * with_level * error;
    slope_ += scale * with_slope * error;
    level_variance_ -= scale * with_level * with_level;
    covariance_ -= scale * with_level * with_slope;
    slope_variance_ -= scale * with_slope * with_slope;
    // While x stands still, forgetting would leave the slope to the next bit of noise. So it stops at the
    // prior's doubt, and only the level goes on drifting.
    const double growth = std::min(1 / kMemory, kSlopeDoubt / slope_variance_);
    level_variance_ = level_variance_ * growth + (1 - kMemory) * (1 / kMemory - growth);
    covariance_ *= growth;
    slope_variance_ *= growth;
  }

 private:
  static constexpr double kSlopeDoubt = 200;  // Variances are in units of the noise's.

  double level_ = 1;
  double slope_;
  double level_variance_ = 1e5;
  double covariance_ = 0;
  double slope_variance_ = kSlopeDoubt;
};

}  // namespace echelon::sim
