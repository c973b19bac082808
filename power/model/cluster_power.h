#pragma once

#include "sim/engine/engine.h"
#include "workload/compute/estimate.h"

namespace echelon::sim {

/// One rank's GPU, running its job. Clocks are shares of the GPU's highest.
struct RankPower {
  const Gpu* gpu = nullptr;
  ClockCurve curve;
  double appetite = 0;  ///< Watts above the base, while computing at the highest clock.
  double clock_bound = 0;
  double inlet = 0;
  double usual_clock = 1;  ///< Under the default power limit, at which the job's times hold.
  double clock = 1;

  double draw() const { return appetite * curve.dynamic_share(clock); }
  double stretch() const;
  double clock_for_stretch(double stretch) const;
  double clock_within(double watts, double busy = 1) const {
    return curve.clock_for((watts - curve.base) / (appetite * busy));
  }
  double celsius_at(double watts) const { return inlet + gpu->kelvin_per_watt * watts; }
};

struct JobPower {
  std::vector<RankPower> ranks;
  bool gpu_is_assumed = false;
  bool is_uncalibrated = false;  ///< Its times are estimated, and from the data sheet alone.

  // These need a model.
  double flops = 0;  ///< Of an iteration, without what is recomputed.
  double peak_flops = 0;
  double tokens = 0;
  Bytes memory;  ///< These two are of the rank that has the least to spare.
  Bytes memory_there;

  bool fits() const { return memory <= memory_there; }
};

/// By job.
using ClusterPower = std::vector<JobPower>;

/// With each clock as its power limit has it. The catalogue must outlive the result. Throws InputError.
ClusterPower power_of(const Scenario& scenario, GpuCatalogue& catalogue);

/// Makes the job compute at its ranks' clocks.
void apply_clocks(const JobPower& power, Job& job);

/// By rank: the share of its worker's computing for which it computes too, and does not wait for a slower
/// shard.
std::vector<double> shares_of_worker(const Job& job);
Draws draws_of(const Scenario& scenario, const ClusterPower& power);

}  // namespace echelon::sim
