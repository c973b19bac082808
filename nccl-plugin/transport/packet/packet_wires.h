#pragma once

#include "nccl-plugin/transport/packet/packet_endpoint.h"
#include "nccl-plugin/transport/wire.h"

namespace echelon::plugin {

/// Each lane is a reliable flow of packets, and credits come back on one more. A chunk is done once it is
/// acknowledged.
std::unique_ptr<SendWire> make_packet_send_wire(Socket socket, std::shared_ptr<PacketEndpoint> endpoint,
                                                std::vector<int> dscps, NicPaths* paths);
std::unique_ptr<ReceiveWire> make_packet_receive_wire(Socket socket, std::shared_ptr<PacketEndpoint> endpoint,
                                                      NicPaths* paths);

}  // namespace echelon::plugin
