#pragma once

#include "workload/scenario/scenario.h"
#include "workload/timeline/planner.h"

namespace echelon::testing {

/// With no simulator: every transfer moves its size at 200 Gbit/s.
inline Timeline plain_timeline(const JobGraph& graph) {
  std::vector<Seconds> durations;
  for (const Task& task : graph.tasks())
    durations.push_back(task.transfer ? task.transfer->size / BitRate{200e9} : task.compute);
  return uncontended_timeline(graph, std::move(durations));
}

/// Every job by its own deadlines, with no search.
inline Plan make_plan(const Scenario& scenario, int classes) {
  Plan plan{classes};
  for (const Job& job : scenario.jobs) {
    const Timeline timeline = plain_timeline(job.graph);
    plan.jobs.push_back(plan_job(job.name, job.graph, timeline, JobOrder::by_slack(timeline, classes)));
  }
  return plan;
}

}  // namespace echelon::testing
