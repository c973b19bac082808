#pragma once

#include "cli/commands.h"
#include "sim/search/plan_search.h"

namespace echelon::cli {

/// Knows where the named topologies are.
ScenarioOptions scenario_options(const AssumedFlags& flags = {});
/// These two say on standard error what they had to assume.
Topology read_topology(const std::string& name, const AssumedFlags& flags, int gpus);
Scenario read_scenario(const ScenarioFlags& flags);
sim::SearchOptions search_options(const ScenarioFlags& flags);

}  // namespace echelon::cli
