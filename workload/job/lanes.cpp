#include "workload/job/lanes.h"

namespace echelon {
namespace {

bool among_lanes(const Task& task) { return task.transfer && task.transfer->among_lanes; }

}  // namespace

int copies_of(const JobGraph& graph, const Task& task) { return among_lanes(task) ? 1 : graph.lanes(); }

std::vector<int> ranks_in_lane(const JobGraph& graph, const Task& task, std::vector<int> ranks, int lane) {
  if (among_lanes(task)) {
    std::vector<int> all(ranks.size() * graph.lanes());
    for (int member = 0; member < std::ssize(all); ++member)
      all[member] = ranks[member / graph.lanes()] + member % graph.lanes();
    return all;
  }
  for (int& rank : ranks) rank += lane;
  return ranks;
}

std::string name_in_lane(const std::string& name, int lane) {
  return lane == 0 || name.empty() ? name : name + "+" + std::to_string(lane);
}

JobGraph unfolded(const JobGraph& graph) {
  if (graph.lanes() == 1) return graph;
  std::vector<TaskIndex> first_copy{0};
  for (const Task& task : graph.tasks()) first_copy.push_back(first_copy.back() + copies_of(graph, task));

  std::vector<Task> tasks;
  for (const Task& task : graph.tasks()) {
    for (int lane = 0; lane < copies_of(graph, task); ++lane) {
      Task copy{name_in_lane(task.id, lane), ranks_in_lane(graph, task, task.ranks, lane), task.compute,
                task.transfer};
      if (copy.transfer) {
        copy.transfer->communicator = name_in_lane(task.transfer->communicator, lane);
        copy.transfer->flow = name_in_lane(task.transfer->flow, lane);
        copy.transfer->among_lanes = false;
      }
      for (const TaskIndex dependency : task.after) {
        for (int theirs = 0; theirs < copies_of(graph, graph[dependency]); ++theirs) {
          if (theirs == lane || among_lanes(task) || among_lanes(graph[dependency]))
            copy.after.push_back(first_copy[dependency] + theirs);
        }
      }
      tasks.push_back(std::move(copy));
    }
  }
  return {std::move(tasks), graph.rank_count(), graph.file()};
}

}  // namespace echelon
