#pragma once

#include "workload/topology/topology.h"

namespace echelon {

/// The ways in which real hardware departs from the graph.
struct Hardware {
  static constexpr double kUsualJitter = 0.05;  ///< What plans are tried against.
  static constexpr double kMostJitter = 0.25;
  static constexpr double kMostSlowdown = 100;

  double jitter = 0;  ///< The standard deviation of a computation's time, as a share of it.
  std::uint64_t seed = 1;
  /// What a send may move before its receive is posted. Absent: receives are posted as the iteration starts.
  std::optional<Bytes> window;
  double overlap_slowdown = 0;  ///< Beside a collective, a rank computes at 1 / (1 + this) of its speed.

  std::optional<Reference> gpu;  ///< In place of the hosts' own.
  std::vector<Reference> calibrations;
  std::optional<double> power_limit;
  std::vector<double> inlets;  ///< Spread over a host's GPUs, from the first to the last.
};

}  // namespace echelon
