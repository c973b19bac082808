#pragma once

#include "workload/formats/foreign_topologies.h"

namespace echelon {

/// An InfiniBand subnet as discovery finds it: adapters, switches and cables, with no word of hosts.
struct IbFabric {
  struct Node {
    std::string id;           ///< Such as "H-0002c903000d7aac".
    bool is_adapter = false;  ///< Otherwise a switch or a router.
    std::string description;
    std::string system;  ///< Its system image GUID, which the nodes of one card share. May be empty.
  };
  struct Port {
    std::size_t node = 0;
    int number = 0;
    auto operator<=>(const Port&) const = default;
  };
  struct Cable {
    Port one;
    Port other;
    std::optional<BitRate> rate;
  };

  std::vector<Node> nodes;
  std::vector<Cable> cables;
};

/// Groups the adapters into hosts by their descriptions. Throws InputError.
Topology topology_of(const IbFabric& fabric, const std::string& file, const FabricAssumptions& assumed);

}  // namespace echelon
