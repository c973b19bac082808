#pragma once

#include "workload/trace/notes.h"
#include "workload/trace/rank_program.h"
#include "workload/trace/trace.h"

namespace echelon {

/// Makes one job of so many ranks from the programs of those that were recorded, which are in the order of
/// their ranks. Completes `summary`. Throws InputError, citing `name` where no one file is at fault.
Trace stitch(std::span<const RankProgram> programs, int ranks, const std::string& name, TraceSummary summary,
             Notes& notes);

}  // namespace echelon
