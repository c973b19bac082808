#pragma once

#include <cstdint>
#include <functional>
#include <span>

namespace echelon {

/// What tells one operation of an iteration from another.
using Signature = std::uint64_t;

/// A sequence repeats every `period` items, for the `run` items before its item `end`.
struct Repetition {
  std::size_t period = 0;
  std::size_t run = 0;
  std::size_t end = 0;
};

/// The one that reaches furthest back from the end with at least two whole periods, at its shortest period. A
/// pipeline repeats itself within an iteration too, but not for as long. Zeros if there is none. Takes linear
/// time.
Repetition find_repetition(std::span<const Signature> sequence, std::size_t longest_period);

struct RepeatedIterations {
  Repetition repetition;
  bool has_sizes = false;
  std::size_t first = 0;  ///< The item that opens the first iteration.
};

/// Takes sizes into account if they repeat for at least half as long as the rest. Iterations open at a marked
/// item, or else where the repetition began, which is the same iteration on every rank.
RepeatedIterations choose_iterations(Repetition with_sizes, Repetition without,
                                     const std::function<bool(std::size_t)>& is_marked);

}  // namespace echelon
