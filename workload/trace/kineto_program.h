#pragma once

#include "workload/trace/kineto_file.h"
#include "workload/trace/notes.h"
#include "workload/trace/rank_program.h"

namespace echelon {

/// If every call took its recorded time, the program would repeat the profile. The host's threads are one
/// timeline, which keeps its gaps and stretches where it waited for the device. Throws InputError.
RankProgram kineto_program(const KinetoFile& trace, int rank, const std::string& file, Notes& notes);

}  // namespace echelon
