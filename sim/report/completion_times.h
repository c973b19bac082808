#pragma once

#include <string>
#include <vector>

#include "sim/report/json.h"

namespace echelon::sim {

/// From each finished job's arrival to its finish, by the `jobs` of a run's JSON. Null if none finished.
Json completion_times_of(const Json& jobs);
/// A table of those, from the `runs` of a report's JSON. Empty if no run has them.
std::string describe_completion_times(const Json& runs);

}  // namespace echelon::sim
