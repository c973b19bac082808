#include "scheduler/learn/period.h"

#include <algorithm>
#include <vector>

namespace echelon {

/// The Z algorithm, from the end: `matched[shift]` items equal those `shift` before them.
Repetition find_repetition(std::span<const Signature> sequence, std::size_t longest_period) {
  const std::size_t count = sequence.size();
  const auto back = [&](std::size_t distance) { return sequence[count - 1 - distance]; };
  std::vector<std::size_t> matched(std::min(count / 2, longest_period) + 1);
  Repetition best;
  std::size_t furthest = 0;  // The shift whose match reaches furthest.
  for (std::size_t shift = 1; shift < matched.size(); ++shift) {
    const std::size_t reach = furthest + matched[furthest];
    std::size_t length = shift < reach ? std::min(reach - shift, matched[shift - furthest]) : 0;
    while (shift + length < count && back(length) == back(shift + length)) ++length;
    matched[shift] = length;
    if (shift + length > reach) furthest = shift;
    if (length >= shift && shift + length > best.run) best = {shift, shift + length, count};
  }
  return best;
}

RepeatedIterations choose_iterations(Repetition with_sizes, Repetition without,
                                     const std::function<bool(std::size_t)>& is_marked) {
  const bool has_sizes = 2 * with_sizes.run >= without.run;
  const Repetition chosen = has_sizes ? with_sizes : without;
  const std::size_t began = chosen.end - chosen.run;
  for (std::size_t item = began; item < began + chosen.period; ++item) {
    if (is_marked(item)) return {chosen, has_sizes, item};
  }
  return {chosen, has_sizes, began};
}

}  // namespace echelon
