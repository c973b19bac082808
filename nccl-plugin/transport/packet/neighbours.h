#pragma once

#include <map>
#include <vector>

#include "base/units.h"
#include "nccl-plugin/transport/packet/packets.h"

namespace echelon::plugin {

struct Route {
  Ipv4 network = 0;
  Ipv4 mask = 0;
  Ipv4 gateway = 0;  ///< 0 on the link itself.
};

/// Where a port is in the network.
struct InterfaceConfig {
  Ipv4 address = 0;
  std::uint16_t udp_port = 0;
  int mtu = 0;
  std::vector<Route> routes;
};

/// Finds each peer's next hop, and that hop's MAC address by ARP. It learns only of hops that it was asked
/// for.
class Neighbours {
 public:
  struct Hop {
    Ipv4 address = 0;
    std::optional<Mac> mac;
    std::optional<Nanoseconds> asked_at;
  };

  Neighbours(FramePort& port, const InterfaceConfig& interface_config)
      : port_(port), interface_config_(interface_config) {}

  /// Null if there is no route. It lasts as long as this does.
  Hop* hop_to(Ipv4 peer);
  /// May be called at any rate.
  void ask_for(Hop& hop, Nanoseconds now);
  void hear(const Arp& arp);

 private:
  FramePort& port_;
  const InterfaceConfig& interface_config_;
  std::map<Ipv4, Hop> hops_;
};

}  // namespace echelon::plugin
