#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "workload/job/task.h"
#include "workload/job/training.h"

namespace echelon {

/// One task for each of a stage's replicas, which may share it; or none at all.
using Row = std::vector<TaskIndex>;

inline Bytes scaled(Bytes size, double factor) {
  return {static_cast<std::uint64_t>(std::llround(static_cast<double>(size.count) * factor))};
}

/// Adds tasks for all of one stage's replicas at once, and remembers what their next step waits for.
class StageWriter {
 public:
  /// Replicas that run a collective together: `size` of them, `stride` apart.
  struct Groups {
    std::string name;
    int size;
    int stride = 1;
  };

  /// A collective that goes with a computation. By default it is among the tensor shards.
  struct Exchange {
    std::string name;
    std::optional<Transfer> transfer;
    Groups groups{"tp", 1};
  };

  StageWriter(const Training& job, int stage, std::vector<Task>& tasks);

  const Training& job() const { return job_; }
  int stage() const { return stage_; }

  /// The next step also waits for these.
  void wait_for(const Row& row);
  /// What the next step would wait for, by replica.
  using Frontier = std::vector<std::vector<TaskIndex>>;
  const Frontier& frontier() const { return frontier_; }

  void wait_for(const Frontier& tasks);
  /// Swaps the frontier with that of another pass. The GPU still runs one computation at a time.
  void switch_to(Frontier& other);
  const Row& last_computation() const { return last_computation_; }
  void mark_as_repeating(bool repeats) { repeats_ = repeats; }

  /// Steps: each waits for the one before.
  void compute(const std::string& name, Seconds time);
  /// With `overlaps`, both exchanges start with the computation, and the next step waits for all three.
  void compute_between(const std::string& name, Seconds time, const Exchange& before, const Exchange& after,
                       bool overlaps);
  /// A step of both stages, between each replica's two ranks.
  void allreduce_with(StageWriter& other, const std::string& name, Bytes size);

  /// These start after the last step, and nothing waits for them unless it is told to.
  Row send(const std::string& name, int to_stage, Bytes size, const std::string& channel,
           const std::string& flow = "");
  Row collective(const std::string& name, Transfer transfer, const Groups& groups, const Frontier& after);

  TaskIndex add(Task task);

 private:
  const Training& job_;
  int stage_;
  std::vector<Task>& tasks_;
  Frontier frontier_;
  Row last_computation_;
  bool has_switched_ = false;  // Since then.
  bool repeats_ = false;
};

}  // namespace echelon
