#pragma once

#include <array>

#include "workload/topology/topology.h"

namespace echelon::sim {

/// What calibration can change in a topology. Rates are of payload, in bytes a second; times are in seconds.
/// Zero stands for a part that the topology lacks.
struct Tuning {
  enum Setting {
    nvlink_rate,
    nvlink_latency,
    nic_rate,
    nic_latency,
    launch,
    ramp,
    copy,
    ring_step,
    tree_step,
    ring_rate,
    send_rate,
    relay_rate
  };
  static constexpr std::size_t kCount = 12;

  std::array<double, kCount> values{};

  /// On a rate. It does nothing until it is below what the links allow.
  static constexpr bool is_a_limit(std::size_t setting) { return setting >= ring_rate; }
  static constexpr bool is_rate(std::size_t setting) {
    return setting == nvlink_rate || setting == nic_rate || setting == copy || is_a_limit(setting);
  }
  /// With the first NVLink and the first NIC's link standing for all.
  static Tuning of(const Topology& topology);
  /// Rates keep their proportions, and links between switches their latencies.
  Topology applied_to(const Topology& topology) const;
};

}  // namespace echelon::sim
