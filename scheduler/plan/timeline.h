#pragma once

#include <vector>

#include "scheduler/scenario/scenario.h"

namespace echelon {

/// One iteration if every transfer had the network to itself. Indexed by task; times count from
/// the iteration's start. No schedule can finish before `end`.
struct Timeline {
  std::vector<Seconds> duration;
  std::vector<Seconds> start;
  std::vector<Seconds> latest_finish;  ///< Finishing any later postpones `end`.
  Seconds end{0};

  Seconds finish(TaskIndex task) const { return start[task] + duration[task]; }
};

/// How long a transfer takes with the network to itself: its busiest link, plus the latency on its way.
Seconds time_alone(const Task& transfer, const std::vector<NodeIndex>& placement, const Topology& topology);

Timeline uncontended_timeline(const Job& job, const Topology& topology);

}  // namespace echelon
