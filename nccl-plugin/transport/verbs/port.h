#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nccl-plugin/transport/transport.h"
#include "nccl-plugin/transport/verbs/library.h"
#include "nccl-plugin/transport/verbs/verbs_settings.h"

namespace echelon::plugin {

/// An active RDMA port.
struct Port {
  Device device;
  std::string adapter;      ///< As libibverbs names it.
  std::uint8_t number = 0;  ///< On that adapter, unlike `device.port`.
  bool has_data_direct = false;
  bool is_usable = true;  ///< NCCL's own transport also lists iWARP ports, and those with no fitting GID.
  GidEntry first_gid;     ///< When the plugin started.
  ibv_port_attr attributes{};

  bool is_roce() const { return attributes.link_layer == IBV_LINK_LAYER_ETHERNET; }
};

/// Of its rate, with the smallest headers that it can have.
double payload_share_of(const ibv_port_attr& attributes);

/// A link that flaps loses its addresses, and may get them back at other indexes.
std::optional<GidEntry> find_again(ibv_context* context, const Port& port, const GidEntry& gid);
/// The first one if the port still has it, and otherwise the best that it has.
GidEntry gid_for_a_connection(ibv_context* context, const Port& port, const VerbsSettings& settings);

/// What a peer needs in order to reach a port.
struct PortAddress {
  std::array<std::uint8_t, 16> gid{};
  std::uint16_t lid = 0;
  std::uint8_t mtu = 0;
  std::uint8_t is_roce = 0;

  static PortAddress of(const Port& port, const GidEntry& gid);
};

/// Throws if the two cannot talk. `peer` is for the message.
ibv_ah_attr path_between(const Port& port, const GidEntry& gid, const PortAddress& theirs, Marking marking,
                         const std::string& peer);

/// The ports that the settings allow. Leaves no device open. Throws NoRdmaDevice if there is none.
std::vector<Port> find_ports(const VerbsSettings& settings, GpuDirect gpu_direct);

}  // namespace echelon::plugin
