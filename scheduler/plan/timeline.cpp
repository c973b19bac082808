#include "scheduler/plan/timeline.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

namespace echelon {

Seconds time_alone(const Task& transfer, const std::vector<NodeIndex>& placement, const Topology& topology) {
  std::unordered_map<std::size_t, double> link_bytes;
  Seconds longest_path{0};
  const auto carry = [&](int from, int to, double bytes) {
    Seconds latency{0};
    const auto route = topology.route(placement[from], placement[to]);
    for (const std::size_t link : route.value()) {
      link_bytes[link] += bytes;
      latency += topology.links()[link].latency;
    }
    longest_path = std::max(longest_path, latency);
  };

  const std::vector<int>& ranks = transfer.ranks;
  const auto size = static_cast<double>(transfer.transfer->size.count);
  const auto count = static_cast<double>(ranks.size());
  double steps = 1;
  if (transfer.is_send()) {
    carry(ranks[0], ranks[1], size);
  } else if (transfer.transfer->kind == TransferKind::alltoall) {
    for (const int from : ranks) {
      for (const int to : ranks) carry(from, to, size / count);
    }
  } else {
    steps = (count - 1) * (transfer.transfer->kind == TransferKind::allreduce ? 2 : 1);
    for (std::size_t i = 0; i < ranks.size(); ++i)
      carry(ranks[i], ranks[(i + 1) % ranks.size()], size / count * steps);
  }

  Seconds busiest{0};
  for (const auto& [link, bytes] : link_bytes) {
    busiest = std::max(busiest, Seconds{bytes / topology.links()[link].rate.bytes_per_second()});
  }
  return busiest + longest_path * steps;
}

Timeline uncontended_timeline(const Job& job, const Topology& topology) {
  const JobGraph& graph = job.graph;
  const std::size_t count = graph.tasks().size();
  Timeline timeline{std::vector<Seconds>(count), std::vector<Seconds>(count)};
  // Jobs repeat a few transfers many times, and routing an all-to-all is quadratic in its ranks.
  std::map<std::tuple<TransferKind, std::uint64_t, std::vector<int>>, Seconds> known;
  for (const TaskIndex index : graph.order()) {
    const Task& task = graph[index];
    timeline.duration[index] = task.compute;
    if (task.transfer) {
      const auto [entry, is_new] =
          known.try_emplace({task.transfer->kind, task.transfer->size.count, task.ranks});
      if (is_new) entry->second = time_alone(task, job.placement, topology);
      timeline.duration[index] = entry->second;
    }
    for (const TaskIndex dependency : graph.dependencies(index)) {
      timeline.start[index] = std::max(timeline.start[index], timeline.finish(dependency));
    }
    timeline.end = std::max(timeline.end, timeline.finish(index));
  }
  timeline.latest_finish.assign(count, timeline.end);
  for (auto task = graph.order().rbegin(); task != graph.order().rend(); ++task) {
    const Seconds latest_start = timeline.latest_finish[*task] - timeline.duration[*task];
    for (const TaskIndex dependency : graph.dependencies(*task)) {
      timeline.latest_finish[dependency] = std::min(timeline.latest_finish[dependency], latest_start);
    }
  }
  return timeline;
}

}  // namespace echelon
