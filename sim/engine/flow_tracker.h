#pragma once

#include "sim/engine/engine.h"

namespace echelon::sim {

/// Follows one job's EchelonFlows through its iterations: their reference times and tardiness.
class FlowTracker {
 public:
  explicit FlowTracker(const JobModel& job)
      : flows_(job.flows()), states_(flows_.all.size()), totals_(flows_.all.size()) {}

  void on_start(TaskIndex task, double now) {
    State& state = states_[flow_of(task)];
    if (state.left == 0) state = {now, -kInfinity, flows_.memberships[task].members};
  }

  void on_finish(TaskIndex task, double now) {
    State& state = states_[flow_of(task)];
    state.tardiness = std::max(state.tardiness, now - ideal_finish(task));
    if (--state.left > 0) return;
    FlowTardiness& total = totals_[flow_of(task)];
    total = {total.total + Seconds{state.tardiness}, std::max(total.worst, Seconds{state.tardiness}),
             total.count + 1};
  }

  std::uint32_t flow_of(TaskIndex task) const { return flows_.memberships[task].flow; }
  double ideal_finish(TaskIndex task) const {
    return states_[flow_of(task)].reference + flows_.memberships[task].ideal_finish.count();
  }
  /// Of the members that have finished in this iteration.
  double tardiness_so_far(TaskIndex task) const { return states_[flow_of(task)].tardiness; }
  const std::vector<FlowTardiness>& totals() const { return totals_; }

 private:
  struct State {
    double reference = 0;
    double tardiness = 0;
    std::size_t left = 0;
  };

  const JobModel::Flows& flows_;
  std::vector<State> states_;
  std::vector<FlowTardiness> totals_;
};

}  // namespace echelon::sim
