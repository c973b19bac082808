#include "nccl-plugin/transport/packet/neighbours.h"

namespace echelon::plugin {

Neighbours::Hop* Neighbours::hop_to(Ipv4 peer) {
  if (peer == interface_config_.address) return &hops_.try_emplace(peer, Hop{peer, port_.mac}).first->second;
  const Route* best = nullptr;
  for (const Route& route : interface_config_.routes) {
    if (((peer ^ route.network) & route.mask) == 0 && (best == nullptr || route.mask > best->mask))
      best = &route;
  }
  if (best == nullptr) return nullptr;
  const Ipv4 address = best->gateway != 0 ? best->gateway : peer;
  return &hops_.try_emplace(address, Hop{address}).first->second;
}

void Neighbours::ask_for(Hop& hop, Nanoseconds now) {
  constexpr Nanoseconds kInterval = std::chrono::milliseconds(100);
  if ((hop.asked_at && now - *hop.asked_at < kInterval) || !port_.has_room()) return;
  hop.asked_at = now;
  write_arp(port_.add(kArpBytes), {true, port_.mac, interface_config_.address, {}, hop.address});
}

void Neighbours::hear(const Arp& arp) {
  if (arp.from == interface_config_.address) return;
  if (const auto known = hops_.find(arp.from); known != hops_.end()) known->second.mac = arp.from_mac;
  if (arp.is_request && arp.to == interface_config_.address && port_.has_room())
    write_arp(port_.add(kArpBytes), {false, port_.mac, interface_config_.address, arp.from_mac, arp.from});
}

}  // namespace echelon::plugin
