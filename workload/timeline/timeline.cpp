#include "workload/timeline/timeline.h"

#include <algorithm>

namespace echelon {

Timeline uncontended_timeline(const JobGraph& graph, std::vector<Seconds> durations) {
  const std::size_t count = graph.tasks().size();
  Timeline timeline{std::move(durations), std::vector<Seconds>(count)};
  for (const TaskIndex index : graph.order()) {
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
