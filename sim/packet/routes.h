#pragma once

#include <deque>
#include <map>
#include <span>

#include "workload/topology/router.h"

namespace echelon::sim {

/// A link of a route, and those that may follow it: none at the end, and several where packets are sprayed.
struct RouteStep {
  LinkIndex link;
  std::span<const RouteStep> next;
};

/// Gives queue pairs their routes, which stay valid for as long as it lasts.
class Routes {
 public:
  explicit Routes(const Topology& topology)
      : topology_(topology), router_(topology), avoided_(topology.links().size()) {}

  /// The one that the flow model gives that connection. If that crosses an avoided link it is another of the
  /// shortest, where any is left.
  const RouteStep& find(NodeIndex from, NodeIndex to, std::uint64_t hash);
  void set_avoided(LinkIndex link, bool is_avoided);

 private:
  /// The first steps of all the shortest routes that cross no avoided link.
  std::span<const RouteStep> all_between(NodeIndex from, NodeIndex to);
  const RouteStep& chain_of(const std::vector<LinkIndex>& links);

  const Topology& topology_;
  Router router_;
  std::vector<bool> avoided_;
  std::deque<std::vector<RouteStep>> steps_;
  std::map<std::vector<LinkIndex>, const RouteStep*> chains_;
  std::map<std::pair<NodeIndex, NodeIndex>, std::span<const RouteStep>> all_between_;
};

}  // namespace echelon::sim
