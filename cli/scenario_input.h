#pragma once

#include "cli/commands.h"
#include "sim/search/plan_search.h"

namespace echelon::cli {

/// Knows where the named topologies are.
ScenarioOptions scenario_options();
/// The scenario, with what the flags override. Says so on standard error if it had to assume a topology.
Scenario read_scenario(const ScenarioFlags& flags);
sim::SearchOptions search_options(const ScenarioFlags& flags);

}  // namespace echelon::cli
