#include "workload/timeline/echelon_flow.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <stdexcept>
#include <unordered_map>

namespace echelon {
namespace {

std::vector<EchelonFlow> group_transfers(const JobGraph& graph, const Timeline& timeline) {
  std::vector<TaskIndex> by_start = graph.order();
  std::erase_if(by_start, [&](TaskIndex index) { return !graph[index].transfer; });
  std::stable_sort(by_start.begin(), by_start.end(),
                   [&](TaskIndex a, TaskIndex b) { return timeline.start[a] < timeline.start[b]; });

  std::vector<EchelonFlow> flows;
  flows.reserve(by_start.size());
  std::unordered_map<std::string_view, std::size_t> named;
  std::unordered_map<std::int64_t, std::size_t> paired;
  for (const TaskIndex index : by_start) {
    const Task& task = graph[index];
    const std::string& name = task.transfer->flow;
    std::size_t slot = flows.size();
    if (!name.empty()) {
      slot = named.try_emplace(name, slot).first->second;
    } else if (task.is_send()) {
      slot = paired.try_emplace(std::int64_t{task.ranks[0]} * kMostRanks + task.ranks[1], slot).first->second;
    }
    if (slot == flows.size()) {
      flows.push_back({!name.empty()    ? name
                       : task.is_send() ? fmt::format("{}->{}", task.ranks[0], task.ranks[1])
                                        : task.id});
    }
    flows[slot].members.push_back(index);
  }
  return flows;
}

class Arranger {
 public:
  Arranger(const JobGraph& graph, const Timeline& timeline)
      : graph_(graph),
        timeline_(timeline),
        steps_of_rank_(graph.rank_count()),
        replayed_(graph.tasks().size()) {
    for (std::size_t step = 0; step < graph.order().size(); ++step) {
      const Task& task = graph[graph.order()[step]];
      if (task.is_one_ranks_step()) steps_of_rank_[task.ranks[0]].push_back(step);
    }
  }

  std::vector<Seconds> arrange(const std::vector<TaskIndex>& members) {
    std::vector<Seconds> arrangement{Seconds{0}};
    if (members.size() == 1) return arrangement;
    const Seconds reference = timeline_.start[members[0]];
    replay_receivers(members, reference);
    std::unordered_map<TaskIndex, Seconds> starts;  // One consumer may wait for all of a coflow.
    for (auto member = members.begin() + 1; member != members.end(); ++member) {
      const std::vector<TaskIndex> consumers = graph_.consumers(*member);
      // With no consumer, the best that a transfer can do is to finish as it starts.
      Seconds needed = consumers.empty() ? timeline_.start[*member] : Seconds::max();
      for (const TaskIndex consumer : consumers) {
        const auto [start, is_new] = starts.try_emplace(consumer);
        if (is_new) start->second = could_start(consumer);
        needed = std::min(needed, start->second);
      }
      arrangement.push_back(needed - reference);
    }
    return arrangement;
  }

 private:
  /// Reruns the receiving ranks' computations with every member already there at `reference`.
  void replay_receivers(const std::vector<TaskIndex>& members, Seconds reference) {
    ++replay_;
    std::set<int> receivers;
    for (const TaskIndex member : members) {
      replayed_[member] = {replay_, reference};
      const Task& task = graph_[member];
      receivers.insert(task.ranks.begin() + (task.is_send() ? 1 : 0), task.ranks.end());
    }
    std::vector<std::size_t> steps;
    for (const int rank : receivers)
      steps.insert(steps.end(), steps_of_rank_[rank].begin(), steps_of_rank_[rank].end());
    std::sort(steps.begin(), steps.end());
    for (const std::size_t step : steps) {
      const TaskIndex task = graph_.order()[step];
      replayed_[task] = {replay_, could_start(task) + timeline_.duration[task]};
    }
  }

  Seconds could_start(TaskIndex task) const {
    Seconds start{0};
    for (const TaskIndex dependency : graph_.dependencies(task)) {
      const auto& [replay, finish] = replayed_[dependency];
      start = std::max(start, replay == replay_ ? finish : timeline_.finish(dependency));
    }
    return start;
  }

  const JobGraph& graph_;
  const Timeline& timeline_;
  std::vector<std::vector<std::size_t>> steps_of_rank_;  // Positions in the graph's order.
  std::vector<std::pair<std::size_t, Seconds>>
      replayed_;  // The last replay that ran a task, and its finish there.
  std::size_t replay_ = 0;
};

}  // namespace

std::vector<Seconds> EchelonFlow::ideal_finishes(Seconds reference) const {
  std::vector<Seconds> finishes = arrangement;
  for (Seconds& finish : finishes) finish += reference;
  return finishes;
}

Seconds EchelonFlow::tardiness(Seconds reference, std::span<const Seconds> finishes) const {
  if (finishes.size() != arrangement.size())
    throw std::invalid_argument("tardiness needs one finish per member");
  Seconds worst = Seconds::min();
  for (std::size_t i = 0; i < finishes.size(); ++i)
    worst = std::max(worst, finishes[i] - reference - arrangement[i]);
  return worst;
}

std::vector<EchelonFlow> derive_echelon_flows(const JobGraph& graph, const Timeline& timeline) {
  std::vector<EchelonFlow> flows = group_transfers(graph, timeline);
  Arranger arranger(graph, timeline);
  for (EchelonFlow& flow : flows) flow.arrangement = arranger.arrange(flow.members);
  return flows;
}

}  // namespace echelon
