#pragma once

#include <string>
#include <vector>

#include "workload/scenario/scenario.h"

namespace echelon::sim {

/// By GPU of the topology: how many of the jobs' ranks are placed on it.
std::vector<int> ranks_on_gpus(const Scenario& scenario);

/// Names the first GPU that has several ranks, and those ranks. Absent if every rank has its own.
std::optional<std::string> describe_shared_gpus(const Scenario& scenario);

/// A GPU that has several ranks, during one run. Those that compute at once do not slow each other, but they
/// divide its busy time and its power evenly, so that neither is counted twice.
class SharedGpu {
 public:
  /// Returns by how much the GPU's power changes, for a rank that would draw `watts` alone.
  double on_compute(bool starts, double watts, double now) {
    const double before = mean_watts();
    ceded_ = ceded(now);
    since_ = now;
    computing_ += starts ? 1 : -1;
    watts_ += starts ? watts : -watts;
    return mean_watts() - before;
  }

  /// The seconds that a rank would have ceded to the others, had it been one of those computing throughout.
  double ceded(double now) const {
    return ceded_ + (computing_ > 1 ? (now - since_) * (1 - 1.0 / computing_) : 0);
  }

 private:
  double mean_watts() const { return computing_ > 0 ? watts_ / computing_ : 0; }

  int computing_ = 0;
  double watts_ = 0;
  double since_ = 0;
  double ceded_ = 0;
};

}  // namespace echelon::sim
