#pragma once

// The packet transport's frames: Ethernet, IPv4, UDP and our own header; and ARP.

#include <optional>

#include "base/units.h"
#include "nccl-plugin/transport/packet/frame_port.h"

namespace echelon::plugin {

/// In host order.
using Ipv4 = std::uint32_t;

enum class PacketKind : std::uint8_t {
  data = 1,
  data_to_acknowledge = 2,
  acknowledgement = 3,
  keepalive = 4
};

/// A data packet's is followed by its bytes. An acknowledgement's is followed by a bit for each sequence
/// number from its own on, set for those that have arrived.
struct PacketHeader {
  /// A hash of all that follows, keyed by the receiving end's secret. It catches what UDP's 16 bits would
  /// miss, and packets of an earlier connection. It is no defence against someone who can read the control
  /// socket.
  std::uint64_t check = 0;
  std::uint32_t association = 0;  ///< The receiving end's number for the connection.
  PacketKind kind{};
  std::uint8_t flow = 0;
  std::uint16_t buffer = 0;    ///< In an acknowledgement, the stamp_of() its time.
  std::uint32_t sequence = 0;  ///< In an acknowledgement, the first that has not arrived.
  /// Counts transmissions, so a repeat has a new one. In an acknowledgement, the highest seen.
  std::uint32_t serial = 0;
  std::uint32_t offset_or_marks = 0;  ///< Marks are the flow's packets so far that met congestion.
  std::uint32_t size_or_window = 0;   ///< Of the whole message; or how many packets may be in flight.
};

/// Sequence numbers and serials start just short of wrapping, so that every long transfer tests that.
constexpr std::uint32_t kFirstNumber = -100U;
constexpr bool is_after(std::uint32_t number, std::uint32_t other) {
  return static_cast<std::int32_t>(number - other) > 0;
}

/// A host's clock in 16 bits, which wrap every 4 s.
constexpr Nanoseconds kStampTick = std::chrono::microseconds(64);
constexpr std::uint16_t stamp_of(Nanoseconds time) { return static_cast<std::uint16_t>(time / kStampTick); }

constexpr std::size_t kEthernetBytes = 14;
constexpr std::size_t kPacketOverhead = 20 + 8 + sizeof(PacketHeader);  ///< Within the MTU.
constexpr std::size_t kArpBytes = 60;

struct Envelope {
  Mac from_mac, to_mac;
  Ipv4 from, to;
  std::uint16_t from_port, to_port;
  std::uint8_t dscp;
};

/// `frame` has room for kEthernetBytes + kPacketOverhead + the payload.
void write_packet(std::byte* frame, const Envelope& envelope, PacketHeader header, Frame payload,
                  std::uint64_t secret);

struct Packet {
  PacketHeader header;
  Frame payload;
  bool met_congestion;
  std::uint16_t from_port;
  int routers;  ///< That it has passed.

  bool is_intact(std::uint64_t secret) const;
};

/// Empty unless the frame is a whole UDP packet for that address.
std::optional<Packet> read_packet(Frame frame, Ipv4 address, std::uint16_t port);

struct Arp {
  bool is_request;
  Mac from_mac;
  Ipv4 from;
  Mac to_mac;
  Ipv4 to;
};

void write_arp(std::byte* frame, const Arp& arp);
std::optional<Arp> read_arp(Frame frame);

}  // namespace echelon::plugin
