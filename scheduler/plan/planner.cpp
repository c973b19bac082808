#include "scheduler/plan/planner.h"

#include <algorithm>
#include <cmath>

#include "scheduler/plan/echelon_flow.h"

namespace echelon {
namespace {

/// Drops the rounding noise of summed times, so that equal deadlines compare equal.
Seconds to_nanoseconds(Seconds time) { return Seconds{std::round(time.count() * 1e9) / 1e9 + 0.0}; }

/// Class k holds the transfers that could run at 1/2^k of their speed without delaying the iteration.
int traffic_class_of(const Timeline& timeline, TaskIndex task, int classes) {
  if (timeline.duration[task] <= Seconds{0}) return 0;
  const double stretch = (timeline.latest_finish[task] - timeline.start[task]) / timeline.duration[task];
  return std::clamp(static_cast<int>(std::log2(std::max(stretch, 1.0)) + 1e-9), 0, classes - 1);
}

JobPlan plan_job(const Job& job, const Topology& topology, int traffic_classes) {
  const JobGraph& graph = job.graph;
  const Timeline timeline = uncontended_timeline(job, topology);
  JobPlan plan{.name = job.name, .rank_count = graph.rank_count(), .iteration = to_nanoseconds(timeline.end)};
  for (const Communicator& communicator : graph.communicators()) {
    plan.communicators.push_back({communicator.name, communicator.ranks});
  }

  struct Membership {
    std::size_t flow;
    Seconds ideal_finish;
  };
  std::vector<Membership> memberships(graph.tasks().size());
  for (const EchelonFlow& flow : derive_echelon_flows(graph, timeline)) {
    for (std::size_t i = 0; i < flow.members.size(); ++i) {
      memberships[flow.members[i]] = {plan.flows.size(), to_nanoseconds(flow.arrangement[i])};
    }
    plan.flows.push_back({flow.name, to_nanoseconds(timeline.start[flow.members[0]])});
  }

  for (const TaskIndex index : graph.order()) {
    const Task& task = graph[index];
    if (!task.transfer) continue;
    const auto [flow, ideal_finish] = memberships[index];
    plan.transfers.push_back(
        {.id = task.id,
         .kind = task.transfer->kind,
         .size = task.transfer->size,
         .communicator = graph.communicator_of(index),
         .from = task.is_send() ? task.ranks[0] : 0,
         .to = task.is_send() ? task.ranks[1] : 0,
         .flow = flow,
         .start = to_nanoseconds(timeline.start[index]),
         .ideal_finish = ideal_finish,
         .slack = to_nanoseconds(
             std::max(timeline.latest_finish[index] - plan.flows[flow].reference - ideal_finish, Seconds{0})),
         .traffic_class = traffic_class_of(timeline, index, traffic_classes)});
  }
  std::stable_sort(plan.transfers.begin(), plan.transfers.end(),
                   [](const PlannedTransfer& a, const PlannedTransfer& b) { return a.start < b.start; });
  return plan;
}

}  // namespace

Plan make_plan(const Scenario& scenario, int traffic_classes) {
  Plan plan{.traffic_classes = traffic_classes};
  for (const Job& job : scenario.jobs) plan.jobs.push_back(plan_job(job, scenario.topology, traffic_classes));
  return plan;
}

}  // namespace echelon
