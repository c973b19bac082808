#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/job/job_graph.h"
#include "scheduler/topology/topology.h"

namespace echelon {

struct Job {
  std::string name;
  JobGraph graph;
  std::vector<NodeIndex> placement;  ///< Each rank's host. All can reach each other.
  Seconds start{0};
  std::optional<int> iterations;  ///< Absent: until the scenario's horizon.
};

struct Scenario {
  Topology topology;
  bool topology_assumed = false;  ///< The file named none, so each rank was given a link to one switch.
  std::optional<Seconds> horizon;
  std::vector<Job> jobs;
};

struct ScenarioOptions {
  std::vector<std::filesystem::path> topology_folders;  ///< Searched for a topology given by name.
  BitRate assumed_link_rate{200e9};
};

/// Both throw InputError. Paths in the text are relative to `file`.
Scenario load_scenario(const std::filesystem::path& file, const ScenarioOptions& options = {});
Scenario parse_scenario(const std::string& text, const std::string& file,
                        const ScenarioOptions& options = {});

}  // namespace echelon
