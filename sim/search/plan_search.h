#pragma once

#include "scheduler/plan/plan.h"
#include "sim/search/search_options.h"

namespace echelon::sim {

/// The `echelon` policy: the order with the most GPU-busy time that the search finds, with no job below
/// its floor and never less than fair sharing gives. The result does not depend on the machine, and the
/// search sees neither the scenario's jitter nor its seed.
Scheduling search_plan(const Model& model, const SearchOptions& options);

/// What the plugin reads. The scheduling must have classes, and an order for every job.
Plan plan_of(const Model& model, const Scheduling& scheduling);

}  // namespace echelon::sim
