#pragma once

#include <string>

#include "scheduler/topology/topology.h"

namespace echelon {

/// YAML that reads back as the topology: its generator's settings if it has a recipe, and otherwise every
/// link. A host's GPUs all get its slowest NVLink.
std::string topology_as_yaml(const Topology& topology);

/// Any text, quoted.
std::string yaml_string(const std::string& name);

}  // namespace echelon
