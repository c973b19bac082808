#pragma once

#include <functional>
#include <unordered_map>

#include "sim/engine/model.h"

namespace echelon::sim {

/// When one job's receives are posted, for a framework that does not run ahead of its GPU: only once the
/// receiver has done its own steps before the send's first consumer. Until then a send moves one window.
class LateReceives {
 public:
  LateReceives(const JobModel& job, Bytes window);

  /// How much of a transfer may go as it starts.
  double first_part(TaskIndex transfer);
  /// After a part has gone: what goes next, 0 when nothing is left, and nothing while the send is stalled.
  std::optional<double> next_part(TaskIndex transfer);
  /// The stalled sends that a finished task lets go on.
  std::vector<TaskIndex> on_finish(TaskIndex task);
  void on_iteration_end();

  /// Throws InputError that names a stalled send and what its receive waits for.
  /// `unfinished(task)` tells the tasks that have yet to finish.
  [[noreturn]] void fail(const std::function<bool(TaskIndex)>& unfinished) const;

 private:
  struct Send {
    std::vector<TaskIndex> posted_after;
    std::size_t waits = 0;
    double held_back = 0;
    bool stalled = false;
  };

  const JobModel& job_;
  double window_;
  std::unordered_map<TaskIndex, Send> sends_;
  std::unordered_map<TaskIndex, std::vector<TaskIndex>> posts_;
};

}  // namespace echelon::sim
