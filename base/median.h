#pragma once

#include <algorithm>
#include <vector>

namespace echelon {

/// Of an even number of values, the lesser of the middle two. There must be at least one.
template <typename Values>
auto median_of(const Values& values) {
  std::vector copy(values.begin(), values.end());
  const auto middle = copy.begin() + (std::ssize(copy) - 1) / 2;
  std::ranges::nth_element(copy, middle);
  return *middle;
}

}  // namespace echelon
