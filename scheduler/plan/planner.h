#pragma once

#include "scheduler/plan/job_order.h"
#include "scheduler/plan/plan.h"

namespace echelon {

/// Writes a job's order out for every rank, with each transfer's place in its EchelonFlow.
JobPlan plan_job(const std::string& name, const JobGraph& graph, const Timeline& timeline,
                 const JobOrder& order);

}  // namespace echelon
