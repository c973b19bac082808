#pragma once

#include <span>

#include "scheduler/learn/recording.h"
#include "sim/trace/notes.h"

namespace echelon::sim {

/// One iteration of a job.
struct RecordedLap {
  std::vector<std::vector<Recording::Call>> calls;  ///< By recording, with times from the iteration's start.
  Seconds length{0};
};

/// The iteration of median length, after the first. Where nothing repeats, it is all that was recorded.
RecordedLap typical_lap(std::span<const Recording> recordings, Notes& notes);

}  // namespace echelon::sim
