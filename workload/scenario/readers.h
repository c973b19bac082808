#pragma once

// The readers of a scenario's parts.

#include "workload/scenario/scenario.h"
#include "workload/topology/router.h"
#include "workload/yaml/yaml_field.h"

namespace echelon {

inline const std::vector<std::string> kScenarioKeys = {"version",  "topology", "horizon",
                                                       "hardware", "queue",    "jobs"};

/// A topology may be in a file of its own, so the settings inside it are made apart.
YamlField with_settings(YamlField scenario, const std::vector<Setting>& settings);
YamlField with_topology_settings(YamlField topology, const std::vector<Setting>& settings);
bool sets_the_topology(const std::vector<Setting>& settings);

/// Inline, a path relative to the scenario, or a name in one of the topology folders.
Topology read_topology(const YamlField& field, const ScenarioOptions& options, const ClusterDemand& demand);
/// A map with `generate`. With `grows`, its `hosts` is only the least that it has.
Topology read_generated_topology(const YamlField& field, const ClusterDemand& demand, bool grows);
/// Once the topology has its links.
void read_fabric(const YamlField& field, Topology& topology);
/// A map's `between`.
std::pair<NodeIndex, NodeIndex> read_ends(const YamlField& field, const Topology& topology);
Reference read_reference(const YamlField& field);
/// These allow `more_keys` beside their own.
Wire read_wire(const YamlField& field, std::vector<std::string> more_keys = {});
HostShape read_host_shape(const YamlField& field, HostShape shape, std::vector<std::string> more_keys = {});

/// Gives jobs their GPUs, in the order of the file.
class Placer {
 public:
  explicit Placer(const Topology& topology);
  std::vector<GpuIndex> place(const YamlField& job, int ranks);
  /// Whether the jobs with no placement all fit at once.
  bool has_room_for(const ClusterDemand& demand) const;
  /// Adds what a job will ask for.
  static void add_demand(const YamlField& job, int ranks, ClusterDemand& demand);

 private:
  /// For a job with no placement, when those before it end at `next`.
  GpuIndex first_gpu_after(GpuIndex next, int ranks) const;
  GpuIndex read_gpu(const YamlField& entry);

  const Topology& topology_;
  Router router_;
  std::vector<int> named_;  // How often each host has been named.
  GpuIndex next_gpu_ = 0;
};

/// Without `rank_count`, the job has as many ranks as its tasks name.
JobGraph read_explicit_job(const YamlField& tasks, std::optional<int> rank_count);

extern const std::vector<std::string> kDescriptionKeys;
/// Fills in all but the job's times and sizes, and returns how many micro-batches one pass carries.
int read_layout(const YamlField& job, const Layout& changes, Description& described);
Description read_description(const YamlField& job, const ScenarioOptions& options);
/// Inline, a name, or the path of a model's file or of a Hugging Face config.json.
ModelShape read_model(const YamlField& field, const ScenarioOptions& options);

Hardware read_hardware(const YamlField& field);
Seconds read_start(const YamlField& job);
std::optional<int> read_iterations(const YamlField& job);
/// When and how fast a job runs, once it has its graph.
void read_running(const YamlField& field, Job& job);

}  // namespace echelon
