#pragma once

#include <map>
#include <span>

#include "scheduler/operation/transfer_kind.h"
#include "scheduler/paths/nic_paths.h"
#include "sim/network/flow_solver.h"
#include "workload/topology/router.h"

namespace echelon::sim {

/// Where the plugin's paths settle. Each connection gets the paths that the plugin would allow it, and the
/// plugin's chooser divides its bytes among them. It sees the load of the job's operations of the same kind
/// that were routed before it, as those run at the same time. Others come and go, and are each spread evenly
/// in turn.
class SpreadRoutes {
 public:
  /// `wanted` is as ECHELON_PATHS, and empty for auto.
  SpreadRoutes(const Topology& topology, Router& router, std::optional<std::size_t> wanted)
      : topology_(topology), router_(router), wanted_(wanted), busy_for_(transfer_kind_names().size()) {}

  /// Each job has its own allowance of paths.
  void begin_job();
  void begin_pattern(TransferKind kind);
  /// How many paths a connection has. `first` is the route that it has on its own, and `part` is as for
  /// NicPaths.
  std::size_t paths_of(NodeIndex from, NodeIndex to, std::uint64_t connection,
                       std::span<const LinkIndex> first, double bytes, double part);
  /// The bytes of a connection with one path.
  void add(std::span<const LinkIndex> route, double bytes);
  /// The share of a connection's bytes on each link. A link may appear more than once.
  const std::vector<LinkUse>& split(NodeIndex from, NodeIndex to, std::uint64_t connection, std::size_t paths,
                                    double bytes);

 private:
  const Topology& topology_;
  Router& router_;
  const std::optional<std::size_t> wanted_;
  std::vector<std::vector<double>> busy_for_;  // By kind and link: seconds of an iteration.
  std::size_t kind_ = 0;
  std::map<NodeIndex, NicPaths> nics_;
  std::map<std::pair<std::uint64_t, NodeIndex>, std::size_t>
      paths_;  // By connection and peer, where several.
  std::vector<LinkUse> shares_;
};

}  // namespace echelon::sim
