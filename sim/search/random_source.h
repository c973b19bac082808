#pragma once

#include "base/hash.h"

namespace echelon::sim {

/// Seeded draws that are the same with every standard library, as <random>'s distributions are not.
class RandomSource {
 public:
  explicit RandomSource(std::uint64_t seed) : seed_(seed) {}

  std::uint64_t bits() { return mix(seed_, ++count_); }
  std::size_t below(std::size_t limit) { return bits() % limit; }
  bool chance(double probability) { return uniform_from(bits()) < probability; }
  double bell() { return bell_from(bits()); }

 private:
  std::uint64_t seed_;
  std::uint64_t count_ = 0;
};

}  // namespace echelon::sim
