#pragma once

#include <memory>
#include <string>
#include <vector>

#include "scheduler/job/task.h"

namespace echelon {

struct Communicator {
  std::string name;
  std::vector<int> ranks;  ///< Its collectives' order; ascending when it only carries sends.
  std::vector<TaskIndex> tasks;
};

/// One iteration of a job. Always acyclic: a task depends on its `after` list and on the task
/// before it on the same communicator. Immutable, and cheap to copy.
class JobGraph {
 public:
  static constexpr std::size_t kMostTasks = 4'000'000;
  static constexpr int kMostRanks = 1 << 20;

  /// Throws InputError, citing `file`, for a cycle or for ranks that disagree about a communicator.
  JobGraph(std::vector<Task> tasks, int rank_count, const std::string& file);

  int rank_count() const;
  const std::vector<Task>& tasks() const;
  const Task& operator[](TaskIndex task) const { return tasks()[task]; }
  /// Every task after its dependencies, and otherwise in the order given.
  const std::vector<TaskIndex>& order() const;
  std::vector<TaskIndex> dependencies(TaskIndex task) const;
  /// The tasks that name this one in `after`.
  std::vector<TaskIndex> consumers(TaskIndex task) const;

  const std::vector<Communicator>& communicators() const;
  std::size_t communicator_of(TaskIndex transfer) const;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

}  // namespace echelon
