#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "workload/topology/topology.h"

namespace echelon {

/// Finds paths with the fewest hops. Owned by one thread, since searches are cached.
class Router {
 public:
  /// The GPUs whose NICs a transfer between two hosts uses.
  struct Crossing {
    GpuIndex exit;
    GpuIndex entry;
  };

  /// The topology must outlive the router.
  explicit Router(const Topology& topology);
  ~Router();

  /// The ends themselves where their NICs are connected, unless the topology asks for PXN; otherwise
  /// neighbours of theirs. Absent if no NIC of the one host reaches the other host.
  std::optional<Crossing> crossing(GpuIndex from, GpuIndex to) const;

  /// Appends the links between two connected NICs. Under ECMP, equal `connection`s take equal paths.
  void route(NodeIndex from, NodeIndex to, std::uint64_t connection, std::vector<LinkIndex>& path);

  /// Whether any route so far had more than one way to go.
  bool has_chosen() const;

  struct Share {
    LinkIndex link;
    float share;
  };
  /// What each link carries when every node on the way divides its traffic evenly among the shortest paths.
  /// A link may appear more than once. The result is valid until the next call.
  const std::vector<Share>& spray(NodeIndex from, NodeIndex to);

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace echelon
