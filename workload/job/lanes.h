#pragma once

#include "workload/job/job_graph.h"

namespace echelon {

/// How many operations a task stands for: one for each lane, unless it runs among the lanes.
int copies_of(const JobGraph& graph, const Task& task);
/// The ranks of one copy. `ranks` are the task's own, or its communicator's.
std::vector<int> ranks_in_lane(const JobGraph& graph, const Task& task, std::vector<int> ranks, int lane);
/// NAME for lane 0, and otherwise NAME+LANE.
std::string name_in_lane(const std::string& name, int lane);

/// The same job with every rank's tasks written out, for those who play it rank by rank.
JobGraph unfolded(const JobGraph& graph);

}  // namespace echelon
