#pragma once

#include "scheduler/plan/plan.h"
#include "workload/timeline/job_order.h"

namespace echelon {

/// Writes a job's order out for every rank, with each transfer's place in its EchelonFlow.
JobPlan plan_job(const std::string& name, const JobGraph& graph, const Timeline& timeline,
                 const JobOrder& order);

/// The reverse: gives the tasks that the plan names what it says of them, and the job its time slots.
void apply_plan(const JobPlan& plan, const JobGraph& graph, JobOrder& order);

}  // namespace echelon
