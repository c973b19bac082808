#pragma once

#include <optional>
#include <string>
#include <vector>

#include "workload/job/training.h"

namespace echelon {

/// One task for each of a stage's replicas, which may share it; or none at all.
using Row = std::vector<TaskIndex>;

/// Adds tasks for all of one stage's replicas at once, and remembers what their next step waits for.
class StageWriter {
 public:
  /// Replicas that run a collective together: `size` of them, `stride` apart.
  struct Groups {
    std::string name;
    int size;
    int stride = 1;
  };

  StageWriter(const Training& job, int stage, std::vector<Task>& tasks);

  const Training& job() const { return job_; }
  int stage() const { return stage_; }

  /// The next step also waits for these.
  void wait_for(const Row& row);
  /// What the next step would wait for, by replica.
  using Frontier = std::vector<std::vector<TaskIndex>>;
  const Frontier& frontier() const { return frontier_; }

  /// Steps: each waits for the one before.
  void compute(const std::string& name, Seconds time);
  void among_shards(const std::string& name, TransferKind kind, Bytes size, int merged = 0);

  /// These start after the last step, and nothing waits for them unless it is told to.
  Row send(const std::string& name, int to_stage, Bytes size, const std::string& channel,
           const std::string& flow = "");
  Row collective(const std::string& name, Transfer transfer, const Groups& groups, const Frontier& after);

  TaskIndex add(Task task);

 private:
  void step(const std::string& name, Seconds time, const std::optional<Transfer>& transfer);

  const Training& job_;
  int stage_;
  std::vector<Task>& tasks_;
  Frontier frontier_;
};

}  // namespace echelon
