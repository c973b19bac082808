#pragma once

#include "scheduler/policy/policy.h"
#include "sim/engine/engine.h"

namespace echelon::sim {

/// Any policy but `echelon`, which needs a search. `classes` is as in Regime.
Regime fixed_rule(Policy policy, const Model& model, std::optional<int> classes);

/// Each job on its own, by its deadlines and slack: where the search starts.
Regime deadline_rule(const Model& model, std::optional<int> classes);

/// The jobs by falling GPU intensity, which is the order in which Crux lets them choose paths.
std::vector<int> by_intensity(const Model& model);

}  // namespace echelon::sim
