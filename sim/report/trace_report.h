#pragma once

#include "sim/compare/comparison.h"
#include "sim/report/json.h"
#include "workload/trace/trace.h"

namespace echelon::sim {

/// The value of the key `trace`.
Json json_of(const TraceSummary& trace, int ranks);
/// The values of a run's key `intervals`.
/// For a profile: exposed time as it was recorded and as `fair` replays it, host time, and who arrived late.
Json json_of_profile(const TraceSummary& trace, const PolicyRun& fair);
std::string describe_profile(const TraceSummary& trace, const PolicyRun& fair);
Json json_of_intervals(const TraceSummary& trace, const PolicyRun& run);
/// How the replay's steps compare with the recorded ones, or how long coflows take. Empty if it has neither.
std::string describe_intervals(const TraceSummary& trace, const Comparison& comparison, bool all_rows);

}  // namespace echelon::sim
