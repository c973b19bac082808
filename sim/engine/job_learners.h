#pragma once

#include "scheduler/learn/learner.h"
#include "sim/engine/model.h"
#include "workload/timeline/job_order.h"

namespace echelon::sim {

/// The plugin's own learner on each rank of a job. Ranks enqueue a whole iteration ahead, so each iteration
/// is advised and then observed as one.
class JobLearners {
 public:
  JobLearners(const Model& model, int job);

  /// False if an iteration has too many operations for a learner.
  bool can_recognise_an_iteration() const;

  void advise();
  /// Of the advised iteration, for the flow model: a collective moves at the pace of the rank that ranks it
  /// lowest.
  JobOrder order() const;
  /// Of the advised iteration, at the gate of one of the task's senders.
  Decision decision_at(TaskIndex task, GpuIndex gpu) const;

  bool bar_paths() const { return ranks_[0].votes.bars_paths(); }

  /// By task, in seconds from the iteration's start.
  void observe(const std::vector<Timing>& timings, double length);

 private:
  struct Call {
    TaskIndex task;
    bool receives;
    Learner::Observation seen;
    Cursor::Advice advice;
  };

  struct Rank {
    Votes votes;
    Learner learner{votes};
    Cursor cursor{votes};
    std::vector<Call> calls;
    Seconds offset{0};  // From the job's iteration's start to its own.
  };

  Decision decision_on(const Call& call, Seconds offset, std::uint32_t scope) const;
  void spread_votes();

  const JobModel& job_;
  std::vector<Rank> ranks_;
  std::vector<std::uint8_t> receivers_iterations_;  // By task.
  double now_ = 0;
};

}  // namespace echelon::sim
