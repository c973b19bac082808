#pragma once

#include "nccl-plugin/core/wire.h"
#include "nccl-plugin/packet/station.h"

namespace echelon::plugin {

/// Each lane is a reliable flow of packets, and credits come back on one more. A chunk is done once it is
/// acknowledged.
std::unique_ptr<SendWire> make_packet_send_wire(Socket socket, std::shared_ptr<Station> station,
                                                std::vector<int> dscps, NicPaths* paths);
std::unique_ptr<ReceiveWire> make_packet_receive_wire(Socket socket, std::shared_ptr<Station> station,
                                                      NicPaths* paths);

}  // namespace echelon::plugin
