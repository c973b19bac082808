#pragma once

#include <span>
#include <vector>

#include "workload/trace/rank_program.h"

namespace echelon {

/// One rank's collectives on a communicator, in order, with the origin of their recorded times.
struct RecordedCalls {
  std::vector<const Call*> calls;
  double origin;
};

/// Whether two ranks' calls can be one collective.
bool agree(const Call& one, const Call& other);

/// Ranks' profiles may begin a few collectives apart. Returns how many of each rank's first calls the others
/// lack, going by their kinds and by when they end.
std::vector<std::size_t> calls_before_the_others(std::span<const RecordedCalls> ranks);

}  // namespace echelon
