#pragma once

#include <string>

#include "sim/compare/comparison.h"
#include "sim/power/telemetry.h"
#include "sim/trace/trace.h"

namespace echelon::sim {

struct ComparisonView {
  bool all_rows = false;  ///< Otherwise only the busiest links and the latest EchelonFlows are listed.
  bool timing = false;    ///< Wall-clock times, the only part that differs from run to run.
  const TraceSummary* trace = nullptr;  ///< What the only job was made from.
  const ClusterPower* power = nullptr;
  const Telemetry* telemetry = nullptr;  ///< To set beside the run. It needs `power`.
};

/// The verdict, which for coflows goes by their completion times.
std::string headline_of(const Comparison& comparison, const ComparisonView& view);
/// A sentence on what ran, and how.
std::string setting_of(const Comparison& comparison);
/// What a trace holds, and what was inferred or repaired.
std::string describe_trace(const TraceSummary& trace, int ranks);
std::string trace_as_json(const TraceSummary& trace, int ranks);

/// For people: the verdict, then policies, jobs, links and EchelonFlows.
std::string describe_comparison(const Comparison& comparison, const ComparisonView& view);
std::string comparison_as_json(const Comparison& comparison, const ComparisonView& view);

}  // namespace echelon::sim
