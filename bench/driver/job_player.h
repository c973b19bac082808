#pragma once

#include "bench/driver/communicator.h"
#include "workload/job/job_graph.h"

namespace echelon::driver {

/// One rank's Call for a transfer task, in floats, on a communicator with these global ranks.
Call call_for(const Task& task, const std::vector<int>& members, int rank);

/// Plays one rank of a job through the plugin: computation is a timed wait, transfers move real bytes.
/// A rank waits for the dependencies that it takes part in, which is all that a real rank can do.
class JobPlayer {
 public:
  JobPlayer(const PluginLibrary& library, Bootstrap& bootstrap, const JobGraph& graph);

  /// Returns the slowest rank's time. With `check`, which costs time, wrong data throws.
  Seconds play_iteration(bool check);

 private:
  enum class State { waiting, running, done };

  bool takes_part(TaskIndex task) const;
  Call call_of(TaskIndex task) const;
  void start(TaskIndex task, bool check);
  bool finished(TaskIndex task, bool check);

  Bootstrap& bootstrap_;
  const JobGraph& graph_;
  std::vector<std::unique_ptr<Communicator>> communicators_;
  std::vector<Nanoseconds> ends_;  // Of running computations.
};

}  // namespace echelon::driver
