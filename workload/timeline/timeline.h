#pragma once

#include <vector>

#include "workload/job/job_graph.h"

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

/// `durations` has each task's time with the network to itself.
Timeline uncontended_timeline(const JobGraph& graph, std::vector<Seconds> durations);

}  // namespace echelon
