#pragma once

#include "sim/compare/comparison.h"

namespace echelon::sim {

struct StreamedJob {
  std::optional<Seconds> start;  ///< Absent if the run ended first.
  std::optional<Seconds> finish;
  double progress = 0;  ///< Iterations.
  double compute = 0;   ///< GPU-seconds.
};

struct StreamRun {
  Policy policy;
  Seconds end{0};
  std::vector<StreamedJob> jobs;  ///< As in the scenario's stream.
};

/// Makes a stream of jobs that have their GPUs, for a run that is too long to simulate in whole.
void make_a_stream(Scenario& scenario);

/// Fair sharing, and then each other policy of the options. Throws InputError.
std::vector<StreamRun> run_stream(const Scenario& scenario, const ComparisonOptions& options);

}  // namespace echelon::sim
