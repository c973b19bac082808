#pragma once

#include <map>
#include <span>

#include "scheduler/paths/nic_paths.h"
#include "sim/network/flow_solver.h"
#include "workload/topology/router.h"

namespace echelon::sim {

/// Where the plugin's paths settle. Each connection gets the paths that the plugin would allow it, and the
/// plugin's chooser divides its bytes among them, seeing the load of those that were routed before it.
class SpreadRoutes {
 public:
  /// `wanted` is as ECHELON_PATHS, and empty for auto.
  SpreadRoutes(const Topology& topology, Router& router, std::optional<std::size_t> wanted)
      : topology_(topology), router_(router), wanted_(wanted), busy_for_(topology.links().size()) {}

  /// Each job has its own allowance of paths.
  void begin_job();
  /// The share of a connection's bytes on each link. A link may appear more than once. `first` is the route
  /// that it has on its own.
  const std::vector<LinkUse>& split(NodeIndex from, NodeIndex to, std::uint64_t connection,
                                    std::span<const LinkIndex> first, double bytes);

 private:
  std::size_t paths_of(NodeIndex from, NodeIndex to, std::uint64_t connection);
  void add(std::span<const LinkIndex> route, double bytes);

  const Topology& topology_;
  Router& router_;
  const std::optional<std::size_t> wanted_;
  std::vector<double> busy_for_;  // By link: seconds of an iteration.
  std::map<NodeIndex, NicPaths> nics_;
  std::map<std::pair<std::uint64_t, NodeIndex>, std::size_t>
      paths_;  // By connection and peer, where several.
  std::vector<LinkUse> shares_;
};

}  // namespace echelon::sim
