#pragma once

#include <string>

#include "sim/compare/comparison.h"
#include "sim/compare/history.h"
#include "sim/report/json.h"
#include "workload/trace/trace.h"

namespace echelon::sim {

/// What the reports say of energy and heat, which are worked out above the simulator.
class EnergySection {
 public:
  virtual ~EnergySection() = default;
  virtual std::string describe(const Comparison& comparison) const = 0;
  /// Adds to a run's object, and to those of its jobs.
  virtual void add_to(const PolicyRun& run, Json& object) const = 0;
  /// What real GPUs were recorded to draw; null if nothing was.
  virtual Json recorded() const = 0;
  /// The lines of the page's charts of power and temperature.
  virtual Json lines(const History& history, Seconds until) const = 0;
};

struct ComparisonView {
  bool all_rows = false;  ///< Otherwise only the busiest links and the latest EchelonFlows are listed.
  bool timing = false;    ///< Wall-clock times, the only part that differs from run to run.
  const TraceSummary* trace = nullptr;  ///< What the only job was made from.
  const EnergySection* energy = nullptr;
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
Json json_of(const Comparison& comparison, const ComparisonView& view);
/// Each run's policy and completion times, as in that.
Json completions_in(const Comparison& comparison);

}  // namespace echelon::sim
