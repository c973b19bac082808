#pragma once

#include "scheduler/operation/transfer_kind.h"
#include "sim/collectives/spread_routes.h"
#include "sim/network/traffic.h"
#include "workload/topology/router.h"

namespace echelon::sim {

/// How connections find their way under ECMP.
struct PathOptions {
  std::optional<std::size_t> paths = 1;  ///< As ECHELON_PATHS, and empty for auto.
  std::uint64_t draw = 0;                ///< Of the switches' hash.
  bool in_packets = false;  ///< For the packet model, which chooses the further paths as it runs.
};

/// The plugin's default.
constexpr PathOptions kAutomaticPaths{std::nullopt};

/// Routes hops between GPUs and gathers them into flows, and flows into patterns.
class TrafficBuilder {
 public:
  static constexpr std::size_t kMostLinkUses = 120'000'000;

  /// With `steer`, each connection takes the least loaded of several ECMP paths, as in Crux.
  TrafficBuilder(const Topology& topology, bool steer, PathOptions options = {});

  const Topology& topology() const { return topology_; }

  /// Jobs hash differently, and have their own gates: between jobs, a NIC goes by class as any link does.
  void begin_job(std::uint32_t job);
  /// `bytes`: what the pattern carries in an iteration, which steering weighs it by.
  void begin_pattern(TransferKind kind, std::size_t gpus, double bytes);
  /// Adds a hop to the flow being made, and returns its latency. Between hosts it is several connections, and
  /// each `rail` of a ring has its own.
  double hop(GpuIndex from, GpuIndex to, float load = 1, int rail = 0, Relay relay = {});
  /// Likewise, from a GPU to its host's switch and back.
  double hop_to_the_switch(GpuIndex gpu, float load);
  /// A flow that crosses no link is dropped.
  void end_flow(double share, double latency);
  /// The flow being made stands for many, so reports should not call its links alike.
  void keep_links_apart() { flows_kept_apart_.push_back(traffic_.flows.size()); }
  /// What NCCL adds to a collective between hosts: the time that fills its pipeline, and its least time for a
  /// byte.
  void add_limits(Seconds fill, double least_per_byte);
  std::uint32_t end_pattern();
  const Pattern& pattern(std::uint32_t index) const { return traffic_.patterns[index]; }

  /// With `merge`, links that carry the same flows become one.
  Traffic finish(bool merge = true) &&;

 private:
  double add_nvlink(GpuIndex from, GpuIndex to, float load);
  double add_network(NodeIndex from, NodeIndex to, std::uint64_t connection, float load, double part);
  std::uint64_t route(NodeIndex from, NodeIndex to, std::uint64_t connection);
  void keep_every_link();
  void merge_links(bool merge);
  void add_link(LinkIndex link, float load);
  void add_gpu_work();
  std::uint32_t gate_of(NodeIndex nic, LinkIndex uplink);
  static void add_use(std::vector<LinkUse>& uses, std::size_t first, std::uint32_t& position, LinkUse use);

  /// A connection with several paths. It is routed after its flow's others, whose load it can avoid.
  struct Spreading {
    NodeIndex from;
    NodeIndex to;
    std::uint64_t connection;
    std::size_t paths;
    float load;
  };

  const Topology& topology_;
  Router router_;
  bool steer_;
  std::uint64_t draw_;
  bool in_packets_;
  std::optional<SpreadRoutes> spread_;
  std::vector<Spreading> spreading_;
  std::vector<std::size_t> flows_kept_apart_;
  Traffic traffic_;
  std::uint32_t job_ = 0;
  Pattern pattern_;
  TransferKind kind_ = TransferKind::send;
  std::size_t gpus_ = 0;
  double pattern_bytes_ = 0;
  double flows_least_per_byte_ = 0;
  FlowShape flow_;
  double flows_latencies_ = 0;  // Summed over its hops, and over those between hosts.
  double flows_network_latencies_ = 0;
  std::size_t flows_first_hop_ = 0;
  std::vector<LinkIndex> path_;
  std::vector<std::uint32_t> link_position_;  // Of each link's latest use.
  std::vector<std::uint32_t> gate_position_;
  std::vector<double> pattern_load_;
  std::vector<double> steered_load_;
  std::vector<std::uint32_t> latest_gate_;  // By NIC. Each one's gates form a chain.
  std::vector<std::uint32_t> earlier_gate_;
  std::uint32_t first_gate_of_job_ = 0;
};

}  // namespace echelon::sim
