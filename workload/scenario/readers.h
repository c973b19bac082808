#pragma once

// The readers of a scenario's parts.

#include "workload/scenario/scenario.h"
#include "workload/topology/router.h"
#include "workload/yaml/yaml_field.h"

namespace echelon {

/// Inline, a path relative to the scenario, or a name in one of the topology folders.
Topology read_topology(const YamlField& field, const ScenarioOptions& options, const ClusterDemand& demand);
/// A map with `generate`. With `grows`, its `hosts` is only the least that it has.
Topology read_generated_topology(const YamlField& field, const ClusterDemand& demand, bool grows);
Reference read_reference(const YamlField& field);
/// These allow `more_keys` beside their own.
Wire read_wire(const YamlField& field, std::vector<std::string> more_keys = {});
HostShape read_host_shape(const YamlField& field, HostShape shape, std::vector<std::string> more_keys = {});

/// Gives jobs their GPUs, in the order of the file.
class Placer {
 public:
  explicit Placer(const Topology& topology);
  std::vector<GpuIndex> place(const YamlField& job, int ranks);
  /// Adds what a job will ask for.
  static void add_demand(const YamlField& job, int ranks, ClusterDemand& demand);

 private:
  GpuIndex read_gpu(const YamlField& entry);

  const Topology& topology_;
  Router router_;
  std::vector<int> named_;  // How often each host has been named.
  GpuIndex next_gpu_ = 0;
};

/// Without `rank_count`, the job has as many ranks as its tasks name.
JobGraph read_explicit_job(const YamlField& tasks, std::optional<int> rank_count);

extern const std::vector<std::string> kDescriptionKeys;
Description read_description(const YamlField& job, const ScenarioOptions& options);
/// Inline, a name, or the path of a model's file or of a Hugging Face config.json.
ModelShape read_model(const YamlField& field, const ScenarioOptions& options);

Hardware read_hardware(const YamlField& field);
/// When and how fast a job runs, once it has its graph.
void read_running(const YamlField& field, Job& job);

}  // namespace echelon
