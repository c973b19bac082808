#pragma once

#include <string>

#include "workload/topology/topology.h"

namespace echelon {

/// YAML that reads back as the topology: its generator's settings if it has a recipe, and otherwise every
/// link. A host's GPUs all get its slowest NVLink.
std::string topology_as_yaml(const Topology& topology);

}  // namespace echelon
