#pragma once

#include <cstdint>
#include <span>

namespace echelon {

/// What tells one operation of an iteration from another.
using Signature = std::uint64_t;

/// The end of a sequence repeats every `period` items, for its last `run` items.
struct Repetition {
  std::size_t period = 0;
  std::size_t run = 0;
};

/// The one that reaches furthest back with at least two whole periods, at its shortest period. A pipeline
/// repeats itself within an iteration too, but not for as long. Zeros if there is none. Takes linear time.
Repetition find_repetition(std::span<const Signature> sequence, std::size_t longest_period);

}  // namespace echelon
