#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "workload/compute/gpu_catalogue.h"
#include "workload/job/description.h"
#include "workload/job/job_graph.h"
#include "workload/topology/topology.h"

namespace echelon {

struct Straggler {
  int rank = 0;
  double slowdown = 0;  ///< Its computations take 1 + this times as long.
};

struct Inlet {
  int rank = 0;
  double celsius = 0;
};

struct Job {
  std::string name;
  JobGraph graph;
  std::vector<GpuIndex> placement;  ///< By rank. All can reach each other.
  Seconds start{0};
  std::optional<int> iterations;  ///< Absent: until the scenario's horizon.
  std::vector<Straggler> stragglers;
  /// What ECMP hashes it by, if its paths must not depend on its place among the jobs.
  std::optional<std::uint32_t> route_seed;
  std::optional<Description> description;
  std::optional<Seconds> deadline;  ///< For its iterations, from its start.
  std::vector<Inlet> inlets;
  /// By rank: how many times as long its clock makes it compute. Empty if none is held back.
  std::vector<double> stretches;

  /// Its model's, if it has one.
  std::optional<double> parameters() const {
    return description && description->model ? std::optional(description->model->parameters()) : std::nullopt;
  }
};

struct Scenario;

/// A job of a stream. Its graph is made only when it gets its GPUs.
struct QueuedJob {
  std::string name;
  SourceLine where;
  int ranks = 0;
  std::vector<GpuIndex> placement;  ///< Empty if it waits for free GPUs.
  Seconds arrival{0};
  std::optional<int> iterations;
  std::function<Job(const Scenario&, std::vector<GpuIndex>)> on_gpus;  ///< Throws InputError.
};

struct Scenario {
  Topology topology;
  bool topology_assumed = false;  ///< The file named none, so each rank was given a link to one switch.
  std::optional<Seconds> horizon;
  std::vector<Job> jobs;
  Hardware hardware;
  Diagnostics diagnostics;        ///< The topology's among them.
  std::vector<QueuedJob> stream;  ///< In place of `jobs`, if they take turns on the GPUs.
  bool backfills = false;         ///< A waiting job that fits may pass earlier ones that do not.
};

/// Another way to lay a described job out on as many GPUs.
struct Layout {
  std::optional<int> shards;
  std::optional<int> stages;
  std::optional<int> expert_shards;
  std::optional<bool> fully_sharded;
  std::optional<int> micro_batch;
};

/// A value for a key such as `topology.nic.rate`, in place of the file's. A job's key stands for that of
/// every job.
struct Setting {
  std::string key;
  std::string value;
};

struct ScenarioOptions {
  std::vector<std::filesystem::path> topology_folders;  ///< Searched for a topology given by name.
  BitRate assumed_link_rate{200e9};
  std::optional<std::string> topology;  ///< A name or a path, in place of the scenario's own.
  /// These two, and the link rate, fill in what Slurm's files and ibnetdiscover leave out.
  std::optional<int> assumed_gpus_per_node;
  double assumed_oversubscription = 1;
  bool reads_traces = true;
  std::vector<std::filesystem::path> model_folders;
  bool opens_paths = true;             ///< Otherwise a model can only be named.
  std::shared_ptr<GpuCatalogue> gpus;  ///< Without it, no job's times are estimated.
  Layout layout;
  std::vector<Setting> settings;
  /// For a caller that only simulates: jobs may form a stream, and a long iteration may be shortened.
  bool may_queue = false;
  bool may_shorten = false;
};

/// Both throw InputError. Paths in the text are relative to `file`.
Scenario load_scenario(const std::filesystem::path& file, const ScenarioOptions& options = {});
Scenario parse_scenario(const std::string& text, const std::string& file,
                        const ScenarioOptions& options = {});

/// Each of the file's jobs as a scenario of its own, so that the limits of size are for one at a time.
void for_each_job_alone(const std::filesystem::path& file, const ScenarioOptions& options,
                        const std::function<void(Scenario, const SourceLine&)>& visit);

/// One job, on the first GPUs of `options.topology`, or else with a link of its own for each rank.
/// Throws InputError.
Scenario scenario_of(const std::string& name, JobGraph graph, const ScenarioOptions& options);

/// One job of a scenario's text, on GPUs that are known already: the one with that name, or else the only
/// one. The rest of the text is not used, so no path in it is opened. Throws InputError.
JobGraph parse_job(const std::string& text, const std::string& file, const std::string& name,
                   const Topology& topology, const std::vector<GpuIndex>& placement,
                   ScenarioOptions options = {});

/// How large a generated cluster has to be. One that was given by name, or has no `hosts`, grows to it.
struct ClusterDemand {
  std::vector<int>
      jobs;  ///< Their ranks. Each job starts on a host of its own, unless it fits beside the last.
  int hosts = 0;

  int hosts_needed(int gpus_per_host) const;
};

/// From a name in one of the topology folders, or a topology's or a scenario's file. Throws InputError.
Topology load_topology(const std::string& name, const ScenarioOptions& options,
                       const ClusterDemand& demand = {});

}  // namespace echelon
