#pragma once

#include "power/model/cluster_power.h"

namespace echelon::sim {

/// While the job ran. Temperatures are those at which its GPUs settle.
struct JobEnergy {
  std::vector<double> busy;   ///< By rank, as a share of the time.
  std::vector<double> watts;  ///< By rank, in the mean. Ranks on one GPU divide its power.
  double mean_watts = 0;
  double joules = 0;
  int hottest = 0;  ///< A rank.
  double celsius = 0;
  double least_clock = 1;

  // These are absent if it made no progress; the last three also if it has no model.
  std::optional<double> joules_an_iteration;
  std::optional<double> mfu;
  std::optional<double> tokens_a_second;
  std::optional<double> joules_a_token;
};

/// Of the jobs' GPUs, from the run's start to its end.
struct Energy {
  double joules = 0;
  double mean_watts = 0;
  double peak_watts = 0;
  std::optional<double> mfu;  ///< Of the jobs that have one.
  std::vector<JobEnergy> jobs;
};

/// The outcome is a detailed one's, with all of the scenario's jobs. The peak needs a trial with draws.
Energy energy_of(const Scenario& scenario, const ClusterPower& power, const Outcome& outcome);

}  // namespace echelon::sim
