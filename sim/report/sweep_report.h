#pragma once

#include "sim/report/json.h"

namespace echelon::sim {

/// A row for each of a sweep's `points` under each policy, and then those that are `impossible`.
std::string describe_points(const Json& report);

}  // namespace echelon::sim
