#pragma once

#include "scheduler/plan/plan.h"
#include "sim/engine/engine.h"

namespace echelon::sim {

struct SearchOptions {
  std::optional<int> classes = 1;  ///< As in Scheduling: absent for the fluid model.
  double floor = 0.9;              ///< Of each job's speed under fair sharing.
  double effort = 1;               ///< Scales the work done. At 0, only the starting points are tried.
  bool phases = true;              ///< Whether hosts' clocks may be relied on.
  std::function<void(double)> on_progress;
};

/// The `echelon` policy: the order with the most GPU-busy time that the search finds, with no job below
/// its floor and never less than fair sharing gives. The result does not depend on the machine, and the
/// search sees neither the scenario's jitter nor its seed.
Scheduling search_plan(const Model& model, const SearchOptions& options);

/// What the plugin reads. The scheduling must have classes, and an order for every job.
Plan plan_of(const Model& model, const Scheduling& scheduling);

}  // namespace echelon::sim
