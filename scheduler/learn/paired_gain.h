#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/units.h"

namespace echelon {

/// A ratio of speeds, with its 95% interval.
struct Gain {
  double estimate = 1;
  double low = 1;
  double high = 1;
};

/// The geometric mean of the gains in pairs of measurements. The two of a pair should be close in time.
class PairedGain {
 public:
  static constexpr std::size_t kFewestPairs = 3;

  void add(Seconds baseline, Seconds ours);
  std::size_t pairs() const { return pairs_; }
  /// Empty while it is too early to tell. Pairs that are not independent count as only `independent` many.
  std::optional<Gain> gain(std::size_t independent = SIZE_MAX) const;

 private:
  std::size_t pairs_ = 0;
  double sum_ = 0;  // Of the gains' logarithms.
  double squares_ = 0;
};

/// "1.120x (95% interval: 1.100x to 1.140x)".
std::string to_string(const Gain& gain);

}  // namespace echelon
