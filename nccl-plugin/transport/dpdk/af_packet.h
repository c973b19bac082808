#pragma once

// What DPDK's af_packet driver leaves undone.

#include <set>
#include <string>

#include "nccl-plugin/transport/packet/frame_port.h"

namespace echelon::plugin {

/// The driver's arguments for a ring of that many frames.
std::string af_packet_arguments(const PortRequest& request, std::uint32_t frames);
/// The driver copies up to this much of any frame, without a look at the buffer's size.
std::size_t af_packet_frame_bytes(int mtu);

/// The process's packet sockets. The driver does not say which is its own.
std::set<int> packet_sockets();
/// Lets a whole window be queued, and keeps out all but ARP and, unless it is 0, that UDP port. False if the
/// kernel allows only a smaller queue.
bool tune_packet_socket(int socket, std::uint16_t udp_port);
/// Sends frames that the socket had no room for. The driver would leave them until it is given more.
void resume_sending(int socket);

}  // namespace echelon::plugin
