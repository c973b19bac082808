#pragma once

#include "workload/job/task.h"

namespace echelon {

/// Sorts the first `count` tasks, which include every transfer, by when they would start on a nominal
/// network. That is then a possible order for each communicator. With `one_at_a_time`, a GPU takes the first
/// of its ready computations whenever it is free, and dependencies are added to keep that order. Tasks behind
/// a cycle come last, for JobGraph to name it.
void put_in_running_order(std::vector<Task>& tasks, std::size_t count, int ranks, bool one_at_a_time);

}  // namespace echelon
