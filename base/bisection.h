#pragma once

namespace echelon {

/// The highest number up to `most` for which a test holds that fails from some point on; `least` if none.
template <typename Test>
double highest_that(double least, double most, int halvings, const Test& holds) {
  for (int step = 0; step < halvings; ++step) {
    const double middle = (least + most) / 2;
    (holds(middle) ? least : most) = middle;
  }
  return least;
}

}  // namespace echelon
