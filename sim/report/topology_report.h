#pragma once

#include <string>

#include "workload/topology/topology.h"

namespace echelon::sim {

/// Counts, the kinds of link, oversubscription, and anything that looks like a mistake.
std::string describe_topology(const Topology& topology);
std::string topology_as_json(const Topology& topology);

}  // namespace echelon::sim
