#pragma once

#include "scheduler/job/task.h"

namespace echelon::sim {

/// Sorts tasks by when they would start on a nominal network. That is then a possible order for each
/// communicator. With `one_at_a_time`, a GPU takes the first of its ready computations whenever it is free,
/// and dependencies are added to keep that order.
/// Returns each task's new index. Tasks with a cycle among them come last, for JobGraph to name.
std::vector<TaskIndex> put_in_running_order(std::vector<Task>& tasks, int ranks, bool one_at_a_time);

}  // namespace echelon::sim
