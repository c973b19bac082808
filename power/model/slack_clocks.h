#pragma once

#include "power/model/cluster_power.h"

namespace echelon::sim {

/// An iteration.
struct Cost {
  double seconds = 0;
  double joules = 0;
};

/// One of a scenario's jobs, alone and in the order of its deadlines, at clocks of the caller's choosing.
class PacedJob {
 public:
  /// By rank: shares of the clock that it would otherwise have.
  using Reliefs = std::vector<double>;

  PacedJob(const Scenario& scenario, const ClusterPower& power, std::size_t job);

  Cost cost_at(const Reliefs& reliefs, double pace = 1);
  Reliefs no_relief() const { return Reliefs(settled_.ranks.size(), 1.0); }
  /// Slows the ranks that are off the critical path, for the least energy that leaves an iteration at most
  /// `slowdown` longer.
  Reliefs spend_slack(double slowdown);

 private:
  /// By worker: how many times as long it could compute, were it the only one to.
  std::vector<double> room();
  void set_clocks(const Reliefs& reliefs, double pace);

  Scenario alone_;
  const JobPower settled_;
  ClusterPower power_;
};

}  // namespace echelon::sim
