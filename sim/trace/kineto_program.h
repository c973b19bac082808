#pragma once

#include "sim/trace/kineto_file.h"
#include "sim/trace/notes.h"
#include "sim/trace/rank_program.h"

namespace echelon::sim {

/// If every call took its recorded time, the program would repeat the profile. The host's threads are one
/// timeline, which keeps its gaps and stretches where it waited for the device. Throws InputError.
RankProgram kineto_program(const KinetoFile& trace, int rank, const std::string& file, Notes& notes);

}  // namespace echelon::sim
