#pragma once

// Topologies in other programs' formats. The readers throw InputError, and record in the topology's
// notes whatever they assume or repair.

#include "scheduler/scenario/yaml_field.h"
#include "scheduler/topology/topology.h"

namespace echelon {

bool is_simai_topology(std::string_view text);
Topology read_simai_topology(std::string_view text, const std::string& file);

/// What topology.conf does not say.
struct SlurmAssumptions {
  BitRate link_rate{200e9};
  int gpus_per_node = 1;
  double oversubscription = 1;  ///< At the switches that hold nodes.
};

bool is_slurm_topology(std::string_view text);
Topology read_slurm_topology(std::string_view text, const std::string& file, const SlurmAssumptions& assumed);

bool is_astra_topology(const YamlField& root);
Topology read_astra_topology(const YamlField& root);

}  // namespace echelon
