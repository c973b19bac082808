#include "sim/packet/hosts.h"

namespace echelon::sim {

Hosts::Process& Hosts::process_on(std::uint32_t job, GpuIndex gpu) {
  return processes_.try_emplace({job, gpu}, nics_).first->second;
}

void Hosts::load_the_plugin(Process& process, std::uint32_t job, NodeIndex nic) {
  const Plugin& plugin = plugins_[job];
  if (process.gate || process.paths || (!plugin.orders && plugin.paths == 1)) return;

  // A topology's rates are for payload. The paths go by the port's, of which RoCE's headers take a part. The
  // gate allows for those, though not for acknowledgements and VLAN tags.
  constexpr double kHeaderBytes = 82;
  constexpr double kUnforeseen = 1.005;
  double payload = 0;
  for (const Link& link : nics_.topology.links())
    payload += link.from == nic && !link.inside_host ? link.rate.bits_per_second : 0;
  const BitRate port{payload * (1 + kHeaderBytes / static_cast<double>(nics_.topology.fabric.mtu.count))};
  const BitRate nominal{kUnforeseen * payload};

  if (plugin.paths != 1) process.paths.emplace(port, plugin.paths);
  if (!plugin.orders) return;
  SharedNic& shared = shared_nics_[{job, nic}];
  if (shared.processes < GateTable::kProcesses) {
    process.gate.emplace(GateConfig(), nominal, shared.table, shared.processes++);
  } else {
    process.gate.emplace(GateConfig(), nominal);
  }
}

Channel& Hosts::channel_for(const Network::Origin& origin, const Hop& hop, int number) {
  const std::span<const std::uint64_t> hashes = traffic_.hashes_of(hop, number);
  // Sends, rings and each tree have their own, also between the same GPUs.
  const std::uint32_t use = hop.relay.ring_steps > 0 ? kNone : hop.relay.from;
  const std::tuple key{origin.job, origin.communicator, use, hop.from, hop.to, hashes[0]};
  if (const auto known = channels_.find(key); known != channels_.end()) return known->second;
  const NodeIndex from = nics_.topology.nic_of(hop.exit);
  const NodeIndex to = nics_.topology.nic_of(hop.entry);
  Process& sender = process_on(origin.job, hop.exit);
  load_the_plugin(sender, origin.job, from);
  const Channel::Place place{nics_,
                             from,
                             to,
                             hashes,
                             sender.proxy,
                             process_on(origin.job, hop.entry).proxy,
                             origin.communicator,
                             sender.gate ? &*sender.gate : nullptr,
                             sender.paths ? &*sender.paths : nullptr};
  return channels_.try_emplace(key, place).first->second;
}

}  // namespace echelon::sim
