#pragma once

#include "scheduler/learn/recording.h"
#include "workload/trace/rank_program.h"

namespace echelon {

/// Adds the nodes for one iteration's calls, whose times count from its start. `program.calls` has one for
/// each. A recording shows no computation, so that is what lies between one call's readiness and the next's.
void add_recorded_nodes(std::span<const Recording::Call> calls, RankProgram& program);

}  // namespace echelon
