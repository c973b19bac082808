#pragma once

#include "cli/commands.h"
#include "power/model/telemetry.h"
#include "workload/scenario/scenario.h"
#include "workload/trace/trace.h"

namespace echelon::cli {

/// A scenario, and what its trace held if it was made from one.
struct Workload {
  Scenario scenario;
  std::optional<TraceSummary> trace;
  std::shared_ptr<GpuCatalogue> catalogue;
  sim::ClusterPower power;  ///< The scenario's jobs compute at these clocks.
  std::optional<sim::Telemetry> telemetry;
};

Trace read_trace(const ScenarioFlags& flags);
/// These two say on standard error what they had to assume about the cluster.
Workload read_replay(const ScenarioFlags& flags);
/// From a scenario or a trace. Of `changes`, these two take the layout, the settings and what may be done.
Workload read_workload(const ScenarioFlags& flags, const ScenarioOptions& changes = {});
/// The same, for a command that has only the flow model.
Workload read_workload_for_flows(const ScenarioFlags& flags);
/// From a scenario. It says nothing.
Workload read_scenario(const ScenarioFlags& flags, const ScenarioOptions& changes = {});

}  // namespace echelon::cli
