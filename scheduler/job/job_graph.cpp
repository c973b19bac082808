#include "scheduler/job/job_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/depth_first_search.hpp>
#include <map>
#include <set>

#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"

namespace echelon {
namespace {

struct Dependency {
  bool consumes;  ///< False where the edge only keeps a communicator's order.
};

/// Edges lead from a task to what it waits for, so a depth-first search finishes dependencies first.
using Graph =
    boost::adjacency_list<boost::vecS, boost::vecS, boost::bidirectionalS, boost::no_property, Dependency>;

struct OrderVisitor : boost::default_dfs_visitor {
  const std::vector<Task>& tasks;
  const std::string& file;
  std::vector<TaskIndex>& path;
  std::vector<TaskIndex>& order;

  void discover_vertex(TaskIndex task, const Graph&) { path.push_back(task); }
  void finish_vertex(TaskIndex task, const Graph&) {
    path.pop_back();
    order.push_back(task);
  }
  void back_edge(Graph::edge_descriptor edge, const Graph& graph) {
    constexpr std::size_t kMostNamed = 12;
    const TaskIndex first = boost::target(edge, graph);
    std::vector<std::string> names;
    for (auto task = std::find(path.begin(), path.end(), first); task != path.end(); ++task) {
      if (names.size() <= kMostNamed)
        names.push_back(names.size() < kMostNamed ? quote(tasks[*task].id) : "...");
    }
    names.push_back(quote(tasks[first].id));
    throw InputError({file, tasks[first].line},
                     "these tasks form a cycle: " + join(names, " waits for ") +
                         "; remove a dependency (tasks on one comm also wait for each other, in file order)");
  }
};

std::vector<int> members_of(const Communicator& communicator, const std::vector<Task>& tasks,
                            const std::string& file) {
  std::set<int> members;
  for (const TaskIndex index : communicator.tasks) {
    members.insert(tasks[index].ranks.begin(), tasks[index].ranks.end());
  }
  const Task* first_collective = nullptr;
  for (const TaskIndex index : communicator.tasks) {
    const Task& task = tasks[index];
    if (task.is_send()) continue;
    if (task.ranks.size() != members.size()) {
      throw InputError(
          {file, task.line},
          fmt::format("collective {} spans {} ranks, but the tasks on comm {} involve {}; a "
                      "collective needs every rank of its comm, so give it another comm",
                      quote(task.id), task.ranks.size(), quote(communicator.name), members.size()));
    }
    if (first_collective == nullptr) first_collective = &task;
  }
  return first_collective != nullptr ? first_collective->ranks
                                     : std::vector<int>(members.begin(), members.end());
}

}  // namespace

struct JobGraph::Data {
  std::vector<Task> tasks;
  int rank_count = 0;
  Graph graph;
  std::vector<TaskIndex> order;
  std::vector<Communicator> communicators;
  std::vector<std::size_t> communicator_of;

  void assign_communicators(const std::string& file) {
    std::map<std::string, std::size_t> named;
    communicator_of.resize(tasks.size());
    for (TaskIndex index = 0; index < tasks.size(); ++index) {
      if (!tasks[index].transfer) continue;
      const std::string& name = tasks[index].transfer->communicator;
      std::size_t slot = communicators.size();
      if (!name.empty()) slot = named.try_emplace(name, slot).first->second;
      if (slot == communicators.size())
        communicators.push_back({.name = name.empty() ? tasks[index].id : name});
      auto& queue = communicators[slot].tasks;
      if (!queue.empty()) boost::add_edge(index, queue.back(), {.consumes = false}, graph);
      queue.push_back(index);
      communicator_of[index] = slot;
    }
    for (Communicator& communicator : communicators)
      communicator.ranks = members_of(communicator, tasks, file);
  }
};

JobGraph::JobGraph(std::vector<Task> tasks, int rank_count, const std::string& file) {
  auto data = std::make_shared<Data>();
  data->tasks = std::move(tasks);
  data->rank_count = rank_count;
  for (TaskIndex index = 0; index < data->tasks.size(); ++index) boost::add_vertex(data->graph);
  for (TaskIndex index = 0; index < data->tasks.size(); ++index) {
    for (const TaskIndex dependency : data->tasks[index].after) {
      boost::add_edge(index, dependency, {.consumes = true}, data->graph);
    }
  }
  data->assign_communicators(file);
  std::vector<TaskIndex> path;
  boost::depth_first_search(data->graph,
                            boost::visitor(OrderVisitor{{}, data->tasks, file, path, data->order}));
  data_ = std::move(data);
}

int JobGraph::rank_count() const { return data_->rank_count; }
const std::vector<Task>& JobGraph::tasks() const { return data_->tasks; }
const std::vector<TaskIndex>& JobGraph::order() const { return data_->order; }
const std::vector<Communicator>& JobGraph::communicators() const { return data_->communicators; }
std::size_t JobGraph::communicator_of(TaskIndex transfer) const { return data_->communicator_of[transfer]; }

std::vector<TaskIndex> JobGraph::dependencies(TaskIndex task) const {
  const auto [first, last] = boost::adjacent_vertices(task, data_->graph);
  return {first, last};
}

std::vector<TaskIndex> JobGraph::consumers(TaskIndex task) const {
  std::vector<TaskIndex> found;
  for (const auto edge : boost::make_iterator_range(boost::in_edges(task, data_->graph))) {
    if (data_->graph[edge].consumes) found.push_back(boost::source(edge, data_->graph));
  }
  return found;
}

}  // namespace echelon
