#pragma once

#include <span>

#include "scheduler/learn/recording.h"

namespace echelon {

/// An iteration whose buckets are all alike looks like several. Where the pauses between them repeat, this
/// marks the call after each longest one, as a hint would have.
void mark_iterations_by_their_pauses(std::span<Recording> recordings);

}  // namespace echelon
