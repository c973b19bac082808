#include "workload/timeline/planner.h"

#include <algorithm>
#include <unordered_map>

#include "workload/job/lanes.h"
#include "workload/timeline/echelon_flow.h"

namespace echelon {
namespace {

/// How many of a transfer the plan lists. A merged one never reaches the plugin.
int listed_copies(const JobGraph& graph, TaskIndex task) {
  return graph[task].transfer->merged > 0 ? 0 : copies_of(graph, graph[task]);
}

}  // namespace

JobPlan plan_job(const std::string& name, const JobGraph& graph, const Timeline& timeline,
                 const JobOrder& order) {
  JobPlan plan{
      .name = name, .rank_count = graph.rank_count(), .iteration = rounded_to_nanoseconds(timeline.end)};
  if (order.slots) {
    plan.phase = order.slots->phase;
    plan.period = order.slots->period;
  }
  std::vector<std::size_t> first_communicator;
  for (const auto& [comm, ranks, tasks] : graph.communicators()) {
    first_communicator.push_back(plan.communicators.size());
    for (int lane = 0; lane < listed_copies(graph, tasks[0]); ++lane)
      plan.communicators.push_back(
          {name_in_lane(comm, lane), ranks_in_lane(graph, graph[tasks[0]], ranks, lane)});
  }

  struct Membership {
    std::size_t first_flow;
    Seconds ideal_finish;
  };
  std::vector<Membership> memberships(graph.tasks().size());
  for (const EchelonFlow& flow : derive_echelon_flows(graph, timeline)) {
    for (std::size_t i = 0; i < flow.members.size(); ++i)
      memberships[flow.members[i]] = {plan.flows.size(), rounded_to_nanoseconds(flow.arrangement[i])};
    for (int lane = 0; lane < listed_copies(graph, flow.members[0]); ++lane)
      plan.flows.push_back(
          {name_in_lane(flow.name, lane), rounded_to_nanoseconds(timeline.start[flow.members[0]])});
  }

  std::vector<TaskIndex> by_start = graph.order();
  std::erase_if(by_start,
                [&](TaskIndex index) { return !graph[index].transfer || listed_copies(graph, index) == 0; });
  const auto start_of = [&](TaskIndex index) { return rounded_to_nanoseconds(timeline.start[index]); };
  std::stable_sort(by_start.begin(), by_start.end(),
                   [&](TaskIndex a, TaskIndex b) { return start_of(a) < start_of(b); });
  for (const TaskIndex index : by_start) {
    const Task& task = graph[index];
    const Service& service = order.services[index];
    const auto [first_flow, ideal_finish] = memberships[index];
    const Seconds ideal = plan.flows[first_flow].reference + ideal_finish;
    const Seconds latest = rounded_to_nanoseconds(timeline.latest_finish[index]);
    const Seconds slack = rounded_to_nanoseconds(std::max(latest - ideal, Seconds{0}));
    for (int lane = 0; lane < listed_copies(graph, index); ++lane) {
      plan.transfers.push_back({.id = name_in_lane(task.id, lane),
                                .kind = task.transfer->kind,
                                .size = task.transfer->size,
                                .communicator = first_communicator[graph.communicator_of(index)] + lane,
                                .from = task.is_send() ? task.ranks[0] + lane : 0,
                                .to = task.is_send() ? task.ranks[1] + lane : 0,
                                .flow = first_flow + lane,
                                .start = start_of(index),
                                .ideal_finish = ideal_finish,
                                .slack = slack,
                                .traffic_class = service.traffic_class,
                                .offset = rounded_to_nanoseconds(service.deadline - ideal - slack),
                                .opens_slot = service.opens_slot && order.slots});
    }
  }
  return plan;
}

void apply_plan(const JobPlan& plan, const JobGraph& graph, JobOrder& order) {
  std::unordered_map<std::string_view, const PlannedTransfer*> by_id;
  for (const PlannedTransfer& transfer : plan.transfers) by_id[transfer.id] = &transfer;
  for (TaskIndex task = 0; task < order.services.size(); ++task) {
    const auto found = by_id.find(graph[task].id);
    if (found == by_id.end()) continue;
    const PlannedTransfer& transfer = *found->second;
    order.services[task] = {rounded_to_nanoseconds(plan.deadline(transfer)), 1,
                            static_cast<std::uint16_t>(transfer.traffic_class), transfer.opens_slot};
  }
  if (plan.period > Seconds{0}) order.slots = {plan.period, plan.phase};
}

}  // namespace echelon
