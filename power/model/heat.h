#pragma once

#include "power/model/cluster_power.h"

namespace echelon::sim {

/// Lowers the clock of each GPU that would settle above its throttling temperature, and has the scenario's
/// jobs compute at their clocks. Returns sentences on what is held back, does not fit or is uncalibrated.
std::vector<std::string> settle_clocks(Scenario& scenario, ClusterPower& power);

}  // namespace echelon::sim
