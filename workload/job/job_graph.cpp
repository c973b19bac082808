#include "workload/job/job_graph.h"

#include <fmt/core.h>

#include <algorithm>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/graph/depth_first_search.hpp>
#include <unordered_map>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon {
namespace {

using Graph = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, boost::no_property,
                                                 boost::no_property, TaskIndex, std::size_t>;
using Edges = std::vector<std::pair<TaskIndex, TaskIndex>>;

std::span<const TaskIndex> neighbours(const Graph& graph, TaskIndex task) {
  const auto [first, last] = boost::adjacent_vertices(task, graph);
  return {first, last};
}

/// Follows edges from a task to what it waits for, and so finishes dependencies first.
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
  std::vector<int> members;
  const std::vector<int>* previous = nullptr;
  for (const TaskIndex index : communicator.tasks) {
    const std::vector<int>& ranks = tasks[index].ranks;
    if (previous == nullptr || ranks != *previous) members.insert(members.end(), ranks.begin(), ranks.end());
    previous = &ranks;
  }
  std::sort(members.begin(), members.end());
  members.erase(std::unique(members.begin(), members.end()), members.end());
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
  return first_collective != nullptr ? first_collective->ranks : members;
}

}  // namespace

struct JobGraph::Data {
  std::vector<Task> tasks;
  std::string file;
  int rank_count = 0;
  int lanes = 1;
  RepeatedStretch left_out;
  Graph waits_for;
  Graph releases;
  std::vector<TaskIndex> order;
  std::vector<Communicator> communicators;
  std::vector<std::uint32_t> communicator_of;

  /// Adds the edges that keep each communicator's order.
  void assign_communicators(Edges& edges) {
    std::unordered_map<std::string_view, std::size_t> named;
    communicator_of.resize(tasks.size());
    for (TaskIndex index = 0; index < tasks.size(); ++index) {
      if (!tasks[index].transfer) continue;
      const std::string& name = tasks[index].transfer->communicator;
      std::size_t slot = communicators.size();
      if (!name.empty()) slot = named.try_emplace(name, slot).first->second;
      if (slot == communicators.size())
        communicators.push_back({.name = name.empty() ? tasks[index].id : name});
      auto& queue = communicators[slot].tasks;
      if (!queue.empty()) edges.emplace_back(index, queue.back());
      queue.push_back(index);
      communicator_of[index] = slot;
    }
    for (Communicator& communicator : communicators)
      communicator.ranks = members_of(communicator, tasks, file);
  }
};

JobGraph::JobGraph(std::vector<Task> tasks, int rank_count, const std::string& file, int lanes,
                   RepeatedStretch left_out) {
  auto data = std::make_shared<Data>(Data{std::move(tasks), file, rank_count, lanes, std::move(left_out)});
  const auto count = static_cast<TaskIndex>(data->tasks.size());
  Edges edges;
  for (TaskIndex index = 0; index < count; ++index) {
    for (const TaskIndex dependency : data->tasks[index].after) edges.emplace_back(index, dependency);
  }
  data->assign_communicators(edges);
  data->waits_for = Graph(boost::edges_are_unsorted_multi_pass, edges.begin(), edges.end(), count);
  for (auto& [from, to] : edges) std::swap(from, to);
  data->releases = Graph(boost::edges_are_unsorted_multi_pass, edges.begin(), edges.end(), count);
  std::vector<TaskIndex> path;
  boost::depth_first_search(data->waits_for,
                            boost::visitor(OrderVisitor{{}, data->tasks, file, path, data->order}));
  data_ = std::move(data);
}

const std::string& JobGraph::file() const { return data_->file; }
int JobGraph::rank_count() const { return data_->rank_count; }
const RepeatedStretch& JobGraph::left_out() const { return data_->left_out; }
int JobGraph::lanes() const { return data_->lanes; }
const std::vector<Task>& JobGraph::tasks() const { return data_->tasks; }
const std::vector<TaskIndex>& JobGraph::order() const { return data_->order; }
const std::vector<Communicator>& JobGraph::communicators() const { return data_->communicators; }
std::size_t JobGraph::communicator_of(TaskIndex transfer) const { return data_->communicator_of[transfer]; }

std::span<const TaskIndex> JobGraph::dependencies(TaskIndex task) const {
  return neighbours(data_->waits_for, task);
}

std::span<const TaskIndex> JobGraph::dependents(TaskIndex task) const {
  return neighbours(data_->releases, task);
}

std::vector<TaskIndex> JobGraph::consumers(TaskIndex task) const {
  std::vector<TaskIndex> found(dependents(task).begin(), dependents(task).end());
  // The edge that keeps a communicator's order was added last.
  if (data_->tasks[task].transfer && communicators()[communicator_of(task)].tasks.back() != task)
    found.pop_back();
  return found;
}

}  // namespace echelon
