#pragma once

#include "sim/calibrate/nccl_log.h"
#include "sim/calibrate/tuning.h"

namespace echelon::sim {

struct Calibration {
  /// Training moves most of its bytes in operations this large, so they count for more in the fit.
  static constexpr Bytes kLargeSize{32 << 20};
  using Times = std::vector<std::vector<Seconds>>;  ///< By log and row.

  Topology topology;
  Tuning before;
  Tuning after;
  std::array<bool, Tuning::kCount> fitted{};  ///< The logs say nothing about the others.
  Times times_before;
  Times times_after;
  std::vector<std::string> warnings;
};

using Placements = std::vector<std::vector<GpuIndex>>;  ///< By log, from place_ranks().

/// Fits the topology so that the simulator's times match the logs', by least squares on the logarithms of
/// their ratios.
Calibration calibrate(const Topology& topology, const std::vector<NcclLog>& logs,
                      const Placements& placements);

}  // namespace echelon::sim
