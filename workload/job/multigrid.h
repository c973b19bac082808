#pragma once

#include "workload/job/task.h"
#include "workload/job/training.h"

namespace echelon {

/// One training step of a job whose `multigrid` is set. Its stages are the layer-parallel ranks.
std::vector<Task> multigrid_tasks(const Training& job);
/// At least as many as the solves make.
double multigrid_task_bound(const Training& job);

}  // namespace echelon
