#pragma once

#include <span>

#include "scheduler/learn/recording.h"
#include "workload/trace/notes.h"

namespace echelon {

/// One iteration of a job.
struct RecordedIteration {
  std::vector<std::vector<Recording::Call>> calls;  ///< By recording, with times from the iteration's start.
  Seconds length{0};
};

/// The median length of the iterations after the first. Zero where nothing repeats.
Seconds iteration_length(const Recording& recording);

/// The iteration of median length, after the first. Where nothing repeats, it is all that was recorded.
RecordedIteration typical_iteration(std::span<const Recording> recordings, Notes& notes);

}  // namespace echelon
