#include "nccl-plugin/transport/packet/packets.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/udp.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace echelon::plugin {
namespace {

constexpr std::size_t kHashedHeader = sizeof(PacketHeader) - sizeof(PacketHeader::check);

template <typename Record>
std::byte* put(std::byte* place, const Record& record) {
  std::memcpy(place, &record, sizeof record);
  return place + sizeof record;
}

/// Takes a record off the front of the frame, if it is long enough.
template <typename Record>
bool take(Frame& frame, Record& record) {
  if (frame.size() < sizeof record) return false;
  std::memcpy(&record, frame.data(), sizeof record);
  frame = frame.subspan(sizeof record);
  return true;
}

std::byte* put_ethernet(std::byte* frame, const Mac& from, const Mac& to, std::uint16_t type) {
  return put(put(put(frame, to), from), htons(type));
}

bool take_ethernet(Frame& frame, std::uint16_t type) {
  ether_header ethernet{};
  return take(frame, ethernet) && ethernet.ether_type == htons(type);
}

std::uint16_t checksum_of(const iphdr& header) {
  const auto words = std::bit_cast<std::array<std::uint16_t, sizeof header / 2>>(header);
  std::uint32_t sum = std::accumulate(words.begin(), words.end(), 0U);
  sum = (sum & 0xffff) + (sum >> 16);
  return ~(sum + (sum >> 16));
}

}  // namespace

void write_packet(std::byte* frame, const Envelope& envelope, PacketHeader header, Frame payload,
                  std::uint64_t secret) {
  const std::size_t length = kPacketOverhead + payload.size();
  const bool is_data = header.kind == PacketKind::data || header.kind == PacketKind::data_to_acknowledge;
  iphdr ip{};
  ip.version = IPVERSION;
  ip.ihl = sizeof ip / 4;
  ip.tos = envelope.dscp << 2 | (is_data ? IPTOS_ECN_ECT0 : 0);
  ip.tot_len = htons(length);
  ip.frag_off = htons(IP_DF);
  ip.ttl = IPDEFTTL;
  ip.protocol = IPPROTO_UDP;
  ip.saddr = htonl(envelope.from);
  ip.daddr = htonl(envelope.to);
  ip.check = checksum_of(ip);
  udphdr udp{};
  udp.source = htons(envelope.from_port);
  udp.dest = htons(envelope.to_port);
  udp.len = htons(length - sizeof ip);

  std::byte* own = put(put(put_ethernet(frame, envelope.from_mac, envelope.to_mac, ETHERTYPE_IP), ip), udp);
  std::copy_n(payload.data(), payload.size(), put(own, header));
  put(own, XXH3_64bits_withSeed(own + sizeof header.check, kHashedHeader + payload.size(), secret));
}

bool Packet::is_intact(std::uint64_t secret) const {
  return XXH3_64bits_withSeed(payload.data() - kHashedHeader, kHashedHeader + payload.size(), secret) ==
         header.check;
}

std::optional<Packet> read_packet(Frame frame, Ipv4 address, std::uint16_t port) {
  iphdr ip{};
  udphdr udp{};
  if (!take_ethernet(frame, ETHERTYPE_IP) || !take(frame, ip) || !take(frame, udp)) return std::nullopt;
  if (ip.version != IPVERSION || ip.ihl != sizeof ip / 4 || ip.protocol != IPPROTO_UDP ||
      ip.daddr != htonl(address) || udp.dest != htons(port))
    return std::nullopt;
  // Ethernet pads short frames.
  const std::size_t length = ntohs(udp.len);
  if (length < sizeof udp || length - sizeof udp > frame.size()) return std::nullopt;
  Packet packet{{},
                frame.first(length - sizeof udp),
                IPTOS_ECN(ip.tos) == IPTOS_ECN_CE,
                ntohs(udp.source),
                IPDEFTTL - ip.ttl};
  return take(packet.payload, packet.header) ? std::optional(packet) : std::nullopt;
}

void write_arp(std::byte* frame, const Arp& arp) {
  constexpr Mac kEveryone{0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
  std::fill_n(frame, kArpBytes, std::byte{0});
  frame = put_ethernet(frame, arp.from_mac, arp.is_request ? kEveryone : arp.to_mac, ETHERTYPE_ARP);
  frame = put(frame, arphdr{htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), sizeof(Mac), sizeof(Ipv4),
                            htons(arp.is_request ? ARPOP_REQUEST : ARPOP_REPLY)});
  put(put(put(put(frame, arp.from_mac), htonl(arp.from)), arp.to_mac), htonl(arp.to));
}

std::optional<Arp> read_arp(Frame frame) {
  arphdr header{};
  Arp arp{};
  if (!take_ethernet(frame, ETHERTYPE_ARP) || !take(frame, header) || !take(frame, arp.from_mac) ||
      !take(frame, arp.from) || !take(frame, arp.to_mac) || !take(frame, arp.to))
    return std::nullopt;
  if (header.ar_hrd != htons(ARPHRD_ETHER) || header.ar_pro != htons(ETHERTYPE_IP) ||
      header.ar_hln != sizeof(Mac) || header.ar_pln != sizeof(Ipv4))
    return std::nullopt;
  arp.is_request = header.ar_op == htons(ARPOP_REQUEST);
  arp.from = ntohl(arp.from);
  arp.to = ntohl(arp.to);
  return arp;
}

}  // namespace echelon::plugin
