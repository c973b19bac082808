#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "workload/job/task.h"

namespace echelon {

struct Communicator {
  std::string name;
  std::vector<int> ranks;  ///< Its collectives' order; ascending when it only carries sends.
  std::vector<TaskIndex> tasks;
};

/// One iteration of a job. Always acyclic: a task depends on its `after` list and on the task
/// before it on the same communicator. Immutable, and cheap to copy.
///
/// Tensor-parallel shards work in step, so the graph holds their tasks once. With several **lanes**,
/// tasks name only every lanes()-th rank, and each stands for a copy on each of the ranks that follow.
class JobGraph {
 public:
  static constexpr std::size_t kMostTasks = 4'000'000;

  /// Throws InputError, citing `file`, for a cycle or for ranks that disagree about a communicator.
  JobGraph(std::vector<Task> tasks, int rank_count, const std::string& file, int lanes = 1,
           RepeatedStretch left_out = {});

  const std::string& file() const;
  int rank_count() const;
  int lanes() const;
  /// Of a shortened iteration. Otherwise it is there no times.
  const RepeatedStretch& left_out() const;
  const std::vector<Task>& tasks() const;
  const Task& operator[](TaskIndex task) const { return tasks()[task]; }
  /// Every task after its dependencies, and otherwise in the order given.
  const std::vector<TaskIndex>& order() const;
  std::span<const TaskIndex> dependencies(TaskIndex task) const;
  std::span<const TaskIndex> dependents(TaskIndex task) const;
  /// The tasks that name this one in `after`.
  std::vector<TaskIndex> consumers(TaskIndex task) const;

  const std::vector<Communicator>& communicators() const;
  std::size_t communicator_of(TaskIndex transfer) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

}  // namespace echelon
