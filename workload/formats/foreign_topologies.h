#pragma once

// Topologies in other programs' formats. The readers throw InputError, and record in the topology's
// notes whatever they assume or repair.

#include "workload/topology/topology.h"
#include "workload/yaml/yaml_field.h"

namespace echelon {

bool is_simai_topology(std::string_view text);
Topology read_simai_topology(std::string_view text, const std::string& file);

/// What Slurm's files and ibnetdiscover do not say.
struct FabricAssumptions {
  BitRate link_rate{200e9};
  std::optional<int> gpus_per_node;
  double oversubscription = 1;  ///< At the switches that hold nodes.
};

/// topology.conf, or the output of `scontrol show topology`, as plain_text() gives it. Included files are
/// looked for beside `file`.
bool is_slurm_conf(std::string_view text);
Topology read_slurm_conf(std::string_view text, const std::string& file, const FabricAssumptions& assumed);

bool is_slurm_yaml(const YamlField& root);
Topology read_slurm_yaml(const YamlField& root, const FabricAssumptions& assumed);

/// Both take the text as plain_text() gives it.
bool is_ibnetdiscover(std::string_view text);
Topology read_ibnetdiscover(std::string_view text, const std::string& file, const FabricAssumptions& assumed);

bool is_astra_topology(const YamlField& root);
Topology read_astra_topology(const YamlField& root);

}  // namespace echelon
