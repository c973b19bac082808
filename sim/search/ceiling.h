#pragma once

#include "sim/engine/engine.h"

namespace echelon::sim {

/// No order makes an iteration shorter: the longest chain of tasks, or the least that one link needs
/// for its transfers between their earliest starts and what must follow them.
Seconds shortest_iteration(const Model& model, const JobModel& job);

/// The most `compute_load` that any order could sustain in the trial, from shortest iterations and the
/// links' loads, with no job below `floor` of its progress in `fair`. It may be out of reach. It knows no
/// jitter, and for several jobs it is for the long run, so a short or lucky run can pass it.
double ceiling_of(const Model& model, const Trial& trial, const Outcome& fair, double floor);

}  // namespace echelon::sim
