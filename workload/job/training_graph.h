#pragma once

#include "workload/job/job_graph.h"
#include "workload/job/training.h"

namespace echelon {

/// One iteration. With `micro_batches`, from micro_batches_within(), it is shortened to so many.
JobGraph training_graph(const Training& job, const std::string& file, std::optional<int> micro_batches = {});
/// At least as many tasks as a whole iteration has; a double, so that absurd jobs cannot overflow it.
double task_bound(const Training& job);

/// The micro-batches to keep, for about so many tasks. It is all of them if there are too few to leave any
/// out, or if the schedule never repeats itself.
int micro_batches_within(const Training& job, double tasks);

}  // namespace echelon
