#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/job/description.h"
#include "scheduler/job/job_graph.h"
#include "scheduler/topology/topology.h"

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

/// The ways in which real hardware departs from the graph.
struct Hardware {
  static constexpr double kUsualJitter = 0.05;  ///< What plans are tried against.
  static constexpr double kMostJitter = 0.25;
  static constexpr double kMostSlowdown = 100;

  double jitter = 0;  ///< The standard deviation of a computation's time, as a share of it.
  std::uint64_t seed = 1;
  /// What a send may move before its receive is posted. Absent: receives are posted as the iteration starts.
  std::optional<Bytes> window;
  double overlap_slowdown = 0;  ///< Beside a collective, a rank computes at 1 / (1 + this) of its speed.

  std::optional<Reference> gpu;  ///< In place of the hosts' own.
  std::vector<Reference> calibrations;
  std::optional<double> power_limit;
  std::vector<double> inlets;  ///< Spread over a host's GPUs, from the first to the last.
};

struct Scenario {
  Topology topology;
  bool topology_assumed = false;  ///< The file named none, so each rank was given a link to one switch.
  std::optional<Seconds> horizon;
  std::vector<Job> jobs;
  Hardware hardware;
};

/// Another way to lay a described job out on as many GPUs.
struct Layout {
  std::optional<int> shards;
  std::optional<int> stages;
  std::optional<int> expert_shards;
  std::optional<bool> fully_sharded;
  std::optional<int> micro_batch;
};

/// Replaces the times of a job that wants an estimate.
using Estimate = std::function<void(Description& job, const Topology& topology, const Hardware& hardware,
                                    const std::vector<GpuIndex>& placement)>;

struct ScenarioOptions {
  std::vector<std::filesystem::path> topology_folders;  ///< Searched for a topology given by name.
  BitRate assumed_link_rate{200e9};
  std::optional<std::string> topology;  ///< A name or a path, in place of the scenario's own.
  int assumed_gpus_per_node = 1;        ///< These two, and the link rate, fill in Slurm's topology.conf.
  double assumed_oversubscription = 1;
  /// Makes the graph of a job that names a trace. `ranks` is for a trace that does not say how many it has.
  std::function<JobGraph(const std::filesystem::path& trace, std::optional<int> ranks)> read_trace;
  std::vector<std::filesystem::path> model_folders;
  bool opens_paths = true;  ///< Otherwise a model can only be named.
  Estimate estimate;
  Layout layout;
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
