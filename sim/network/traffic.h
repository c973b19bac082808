#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "sim/network/flow_solver.h"
#include "workload/topology/topology.h"

namespace echelon::sim {

/// One job's gate on one NIC.
struct GateSite {
  std::uint32_t link;
  double capacity;
};

/// A stream that moves at one rate over all of its links: a send, an all-to-all, or what a ring or a tree
/// sends through one NIC of each host.
struct FlowShape {
  std::uint32_t first_use = 0;
  std::uint32_t use_count = 0;
  std::uint32_t first_gate = 0;
  std::uint32_t gate_count = 0;
  double share = 1;    ///< Its bytes, as a share of the operation's size.
  double latency = 0;  ///< Seconds from its last byte leaving to the data being there.
};

/// How a hop's bytes depend on other hops'. It passes on what those of its flow bring to `from`. The numbers
/// are the flow's own.
struct Relay {
  std::uint32_t from = kNone - 1;
  std::uint32_t to = kNone;
  std::uint32_t ring_steps = 0;  ///< These two are for a ring, in which each GPU starts with data of its own.
  std::uint32_t gpus = 0;        ///< On the sending host.
};

/// What a flow sends from one host to another.
struct Hop {
  enum class Carries : std::uint8_t { sends, collectives };

  GpuIndex from;
  GpuIndex exit;  ///< The GPUs whose NICs it uses.
  GpuIndex entry;
  GpuIndex to;
  float load;
  Carries carries;
  Relay relay;
  int channels;
  int queue_pairs;
  std::size_t first_hash;
};

/// The flows of one kind of operation among one set of GPUs, whatever its size.
struct Pattern {
  std::uint32_t first_flow = 0;
  std::uint32_t flow_count = 0;
  double seconds_per_byte = 0;  ///< With the network to itself.
  double latency = 0;           ///< The longest of its flows', or the launch time if it has none.
  bool leaves_hosts = false;
  double ramp = 0;  ///< These two are the GPUs' own work; see TrafficRules.
  double copy_per_byte = 0;
  double fill = 0;            ///< Its steps or levels between hosts, at full size.
  double least_per_byte = 0;  ///< What NCCL takes to move it, however fast the links are.

  /// Both are for `count` operations in a row that have so many bytes in all.
  double time_on_gpus(double bytes, double count) const {
    return ramp * std::min(count, bytes / TrafficRules::kRampBytes) +
           fill * std::min(count, bytes / TrafficRules::kFillBytes) + bytes * copy_per_byte;
  }
  double time_alone(double bytes, double count = 1) const {
    return bytes * std::max(seconds_per_byte, least_per_byte) + count * latency + time_on_gpus(bytes, count);
  }
};

/// Every flow that a scenario can start. Links that carry exactly the same flows are one link here,
/// as slow as the slowest of them, and links that carry nothing are left out.
struct Traffic {
  struct Origin {
    LinkIndex slowest;
    std::uint32_t count;
  };

  bool is_hashed = false;          ///< Whether another draw of the hash could give other routes.
  std::vector<double> capacities;  ///< In bytes a second.
  std::vector<Origin> origins;     ///< Each link's place in the topology.
  std::vector<GateSite> gates;
  std::vector<Pattern> patterns;
  std::vector<FlowShape> flows;
  std::vector<LinkUse> link_uses;
  std::vector<LinkUse> gate_uses;  ///< Here `link` indexes `gates`.

  /// These three are only for the packet model. Its links are all the topology's, as they are numbered there,
  /// and each flow's uses inside hosts come first.
  struct Crossings {
    std::size_t first_hop;
    std::size_t hop_count;
    double latency;  ///< Their part of the flow's.
  };
  std::vector<Crossings> crossings;  ///< By flow.
  std::vector<Hop> hops;
  std::vector<std::uint64_t> hashes;

  const Crossings& crossings_of(const FlowShape& flow) const { return crossings[&flow - flows.data()]; }
  std::span<const Hop> hops_of(const FlowShape& flow) const {
    return std::span(hops).subspan(crossings_of(flow).first_hop, crossings_of(flow).hop_count);
  }
  /// What ECMP hashes each of a channel's queue pairs by.
  std::span<const std::uint64_t> hashes_of(const Hop& hop, std::size_t channel) const {
    return std::span(hashes).subspan(hop.first_hash + channel * hop.queue_pairs, hop.queue_pairs);
  }

  std::span<const FlowShape> flows_of(const Pattern& pattern) const {
    return {flows.data() + pattern.first_flow, pattern.flow_count};
  }
  std::span<const LinkUse> links_of(const FlowShape& flow) const {
    return {link_uses.data() + flow.first_use, flow.use_count};
  }
  /// Of all its flows. A link may appear more than once.
  std::span<const LinkUse> links_of(const Pattern& pattern) const {
    if (pattern.flow_count == 0) return {};
    const FlowShape& last = flows_of(pattern).back();
    return {link_uses.data() + flows[pattern.first_flow].first_use,
            link_uses.data() + last.first_use + last.use_count};
  }
  std::span<const LinkUse> gates_of(const FlowShape& flow) const {
    return {gate_uses.data() + flow.first_gate, flow.gate_count};
  }
};

}  // namespace echelon::sim
