#include "nccl-plugin/transport/packet/packet_endpoint.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "nccl-plugin/base/log.h"
#include "scheduler/plan/plan.h"

namespace echelon::plugin {

using std::chrono::milliseconds;

PacketEndpoint::PacketEndpoint(std::unique_ptr<FramePort> port, Config config)
    : port_(std::move(port)), config_(std::move(config)) {}

void PacketEndpoint::enter(Association& association) {
  const InterfaceConfig& interface_config = config_.interface_config;
  association.mine = {0, ++last_association_, interface_config.address, interface_config.udp_port,
                      static_cast<std::uint16_t>(interface_config.mtu)};
  if (getentropy(&association.mine.secret, sizeof association.mine.secret) != 0)
    throw system_failure("draw a random secret");
  associations_[last_association_] = &association;
}

void PacketEndpoint::connect(Association& association, std::span<const int> dscps, std::size_t inflows) {
  constexpr std::size_t kLine = 128;  // NCCL's flags must arrive with the rest of theirs.
  constexpr std::size_t kLeastMtu = 576;
  const std::size_t mtu = std::min(association.mine.mtu, association.theirs.mtu);
  if (mtu < kLeastMtu || inflows < 1 || inflows > kMostTrafficClasses || dscps[0] > 63)
    throw protocol_violation(association.peer, "an impossible introduction");
  association.hop = neighbours_.hop_to(association.theirs.address);
  if (association.hop == nullptr) {
    throw Failure(abi::Result::invalid_usage, "the DPDK address of peer " + association.peer +
                                                  " is on another subnet; set ECHELON_DPDK_GATEWAY");
  }
  association.top_dscp = dscps[0];
  association.in.resize(inflows);
  for (const int dscp : dscps) {
    std::unique_ptr<FlowPaths> paths;
    if (association.paths != nullptr) {
      // Credits never fill a path, so their flows take no share of those to the peer.
      const std::string nic = association.sends_credits ? "" : std::to_string(association.theirs.address);
      paths = std::make_unique<FlowPaths>(*association.paths, nic, association.peer, association.round_trip);
    }
    association.out.push_back({Outflow((mtu - kPacketOverhead) / kLine * kLine, std::move(paths)),
                               association, static_cast<std::uint8_t>(association.out.size()),
                               static_cast<std::uint8_t>(dscp)});
  }
  now_ = config_.clock();
  can_reach(association);
  port_->transmit();
}

void PacketEndpoint::leave(Association& association) noexcept {
  // Nobody will answer a repeat, so the last acknowledgements must not be lost. Under ECMP they go from
  // many ports, as the usual way back may be through a spine that has failed.
  const int farewells = association.paths != nullptr ? 32 : 4;
  if (associations_.erase(association.mine.association) == 0) return;
  for (int i = 0; i < farewells && association.hop != nullptr; ++i)
    send_acknowledgements(association, true, association.paths != nullptr ? i : 0);
  port_->transmit();
  unlist(association);
}

void PacketEndpoint::unlist(Association& association) noexcept {
  std::erase_if(busy_, [&](const Association::Lane* lane) { return &lane->owner == &association; });
  std::erase(to_acknowledge_, &association);
}

void PacketEndpoint::fail(Association& association, Failure failure) {
  association.failure = std::move(failure);
  unlist(association);
}

void PacketEndpoint::push(Association::Lane& lane, const Outflow::Piece& piece) {
  if (lane.owner.failure) return;
  lane.flow.push(piece);
  if (!std::exchange(lane.is_listed, true)) busy_.push_back(&lane);
}

void PacketEndpoint::send_keepalive(Association& association) {
  now_ = config_.clock();
  // Asking anew keeps up with a hop whose address has changed.
  if (!association.was_heard) neighbours_.ask_for(*association.hop, now_);
  if (can_reach(association) && port_->has_room())
    send(association, {.kind = PacketKind::keepalive}, {}, association.top_dscp,
         association.paths != nullptr ? ++association.keepalives : 0);
  port_->transmit();
}

void PacketEndpoint::serve() {
  constexpr Nanoseconds kEpoch = milliseconds(50);
  constexpr int kMostBursts = 4;
  now_ = config_.clock();
  if (now_ - epoch_began_ > kEpoch) {
    ++epoch_;
    epoch_began_ = now_;
    senders_ = {0, senders_[0]};
  }
  for (const std::vector<std::byte>& frame : std::exchange(looped_, {})) take(frame);
  bool is_drained = false;
  for (int burst = 0; burst < kMostBursts && !is_drained; ++burst) {
    const std::span frames = port_->receive();
    for (const Frame frame : frames) take(frame);
    is_drained = frames.size() < FramePort::kBurst;
  }
  std::erase_if(to_acknowledge_, [&](Association* association) {
    send_acknowledgements(*association, false);
    association->is_to_acknowledge = std::ranges::any_of(association->in, &Inflow::owes_an_acknowledgement);
    return !association->is_to_acknowledge;
  });
  check_timers();
  send_data();
  port_->transmit();
}

Nanoseconds PacketEndpoint::tend() {
  if (config_.clock() - now_ >= milliseconds(1)) serve();
  return milliseconds(!busy_.empty() || now_ - active_at_ < milliseconds(200) ? 2 : 20);
}

void PacketEndpoint::take(Frame frame) {
  const auto packet = read_packet(frame, config_.interface_config.address, config_.interface_config.udp_port);
  if (!packet) {
    if (const auto arp = read_arp(frame)) neighbours_.hear(*arp);
    return;
  }
  const PacketHeader& header = packet->header;
  const auto found = associations_.find(header.association);
  if (found == associations_.end()) return;
  Association& association = *found->second;
  if (association.in.empty() || association.failure || !packet->is_intact(association.mine.secret)) return;
  association.was_heard = true;
  if (header.kind == PacketKind::keepalive) return;
  active_at_ = now_;
  if (header.kind != PacketKind::acknowledgement) return take_data(association, *packet);
  if (header.flow >= association.out.size() ||
      !association.out[header.flow].flow.on_acknowledgement(*packet, now_))
    fail(association, protocol_violation(association.peer, "it acknowledged an unsent packet"));
}

void PacketEndpoint::take_data(Association& association, const Packet& packet) {
  const std::uint8_t flow = packet.header.flow;
  if (flow >= association.in.size() ||
      (association.in[flow].is_new(packet) && !association.inbox.land(packet)))
    return fail(association, protocol_violation(association.peer, "a packet that fits no posted receive"));
  const bool is_bulky = packet.header.size_or_window > packet.payload.size();
  if (is_bulky && std::exchange(association.received_in_epoch, epoch_) != epoch_) ++senders_[0];
  if (association.in[flow].owes_an_acknowledgement() && !std::exchange(association.is_to_acknowledge, true))
    to_acknowledge_.push_back(&association);
}

void PacketEndpoint::send_acknowledgements(Association& association, bool even_if_not_owed,
                                           std::uint16_t port_offset) {
  constexpr std::uint32_t kLeastWindow = 4;
  for (std::size_t flow = 0; flow < association.in.size(); ++flow) {
    if (!even_if_not_owed && !association.in[flow].owes_an_acknowledgement()) continue;
    if (!can_reach(association) || !port_->has_room()) return;
    PacketHeader header;
    Inflow::Bitmap bitmap;
    const Frame arrived = association.in[flow].acknowledge(header, bitmap);
    header.flow = flow;
    header.buffer = stamp_of(now_);
    header.size_or_window = std::max(port_->receive_ring / (1 + std::ranges::max(senders_)), kLeastWindow);
    // Each path has its own way back, so the sender can leave one that has failed in either direction.
    send(association, header, arrived, association.top_dscp, association.in[flow].from_port() + port_offset);
  }
}

void PacketEndpoint::check_timers() {
  constexpr Nanoseconds kSuspicious = milliseconds(300);
  std::erase_if(busy_, [](Association::Lane* lane) { return !(lane->is_listed = !lane->flow.is_idle()); });
  for (Association::Lane* lane : busy_) {
    lane->flow.check_timer(now_);
    if (lane->flow.stalled_for() < kSuspicious) continue;
    neighbours_.ask_for(*lane->owner.hop, now_);
    if (lane->flow.stalled_for() < config_.longest_silence || std::exchange(lane->was_warned_of, true))
      continue;
    Association& owner = lane->owner;
    const std::string cause = fmt::format(
        "packets have gone unanswered for {} (ECHELON_PEER_TIMEOUT); if it runs, check that the path takes "
        "{} bytes (ECHELON_DPDK_MTU)",
        to_string(config_.longest_silence), std::min(owner.mine.mtu, owner.theirs.mtu));
    if (config_.gives_up) return fail(owner, peer_lost(owner.peer, cause));
    log_warning(fmt::format("waiting for peer {}: {}", owner.peer, cause));
  }
}

/// Credits go first. Equals take turns, and a share of the turns goes to whoever has waited longest.
Association::Lane* PacketEndpoint::next_lane() {
  const bool is_the_floors = (turns_ + 1) % static_cast<std::uint64_t>(1 / config_.floor_share) == 0;
  const auto is_before = [&](const Association::Lane& one, const Association::Lane& other) {
    if (one.owner.sends_credits != other.owner.sends_credits) return one.owner.sends_credits;
    return !is_the_floors && one.flow.priority().is_before(other.flow.priority());
  };
  Association::Lane* best = nullptr;
  for (Association::Lane* lane : busy_) {
    if (!lane->flow.can_send() || !can_reach(lane->owner)) continue;
    if (best == nullptr || is_before(*lane, *best) ||
        (!is_before(*best, *lane) && lane->served_at < best->served_at))
      best = lane;
  }
  if (best != nullptr) best->served_at = ++turns_;
  return best;
}

void PacketEndpoint::send_data() {
  constexpr int kPacketsInATurn = 8;
  constexpr int kMostTurns = 16;
  for (int turn = 0; turn < kMostTurns && !busy_.empty() && port_->has_room(); ++turn) {
    Association::Lane* lane = next_lane();
    if (lane == nullptr) return;
    for (int sent = 0; sent < kPacketsInATurn && port_->has_room() && lane->flow.can_send(); ++sent) {
      auto [header, payload, port] = lane->flow.next(now_);
      header.flow = lane->index;
      send(lane->owner, header, payload, lane->dscp, port);
    }
  }
}

bool PacketEndpoint::can_reach(Association& association) {
  if (!association.hop->mac) neighbours_.ask_for(*association.hop, now_);
  return association.hop->mac.has_value();
}

void PacketEndpoint::send(Association& association, PacketHeader header, Frame payload, std::uint8_t dscp,
                          std::uint16_t port) {
  // Each flow has a source port of its own, so that a fabric that hashes them spreads the load.
  constexpr std::uint16_t kDynamicPorts = 0xc000;
  const PacketAddress& theirs = association.theirs;
  const auto from_port = static_cast<std::uint16_t>(
      kDynamicPorts | (association.mine.association * 8 + association.mine.udp_port + header.flow + port));
  header.association = theirs.association;
  const std::size_t size = kEthernetBytes + kPacketOverhead + payload.size();
  const bool is_to_itself =
      theirs.address == association.mine.address && theirs.udp_port == association.mine.udp_port;
  write_packet(is_to_itself ? looped_.emplace_back(size).data() : port_->add(size),
               {port_->mac, *association.hop->mac, association.mine.address, theirs.address, from_port,
                theirs.udp_port, dscp},
               header, payload, theirs.secret);
}

}  // namespace echelon::plugin
