#pragma once

// The readers of a scenario's parts.

#include "scheduler/scenario/scenario.h"
#include "scheduler/scenario/yaml_field.h"

namespace echelon {

/// Inline, a path relative to the scenario, or a name in one of the topology folders.
Topology read_topology(const YamlField& field, const ScenarioOptions& options);
NodeIndex read_node(const YamlField& field, const Topology& topology);

/// Without `rank_count`, the job has as many ranks as its tasks name.
JobGraph read_explicit_job(const YamlField& tasks, std::optional<int> rank_count);

extern const std::vector<std::string> kDescriptionKeys;
JobGraph read_described_job(const YamlField& job);

}  // namespace echelon
