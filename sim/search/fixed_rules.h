#pragma once

#include "sim/engine/engine.h"
#include "sim/policy/policy.h"

namespace echelon::sim {

/// Any policy but `echelon`, which needs a search. `classes` is as in Scheduling.
Scheduling fixed_rule(Policy policy, const Model& model, std::optional<int> classes);

/// Each job on its own, by its deadlines and slack: where the search starts.
Scheduling deadline_rule(const Model& model, std::optional<int> classes);

/// The jobs by falling GPU intensity, which is the order in which Crux lets them choose paths.
std::vector<int> by_intensity(const Model& model);

}  // namespace echelon::sim
