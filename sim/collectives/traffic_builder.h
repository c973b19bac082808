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
  void begin_pattern(double bytes);
  /// Adds a hop to the flow being made, and returns its latency. A ring's channels are distinct connections.
  double hop(GpuIndex from, GpuIndex to, float load = 1, int channel = 0);
  /// A flow that crosses no link is dropped.
  void end_flow(double share, double latency);
  /// After its flows.
  void add_gpu_work(TransferKind kind, std::size_t gpus);
  std::uint32_t end_pattern();
  const Pattern& pattern(std::uint32_t index) const { return traffic_.patterns[index]; }

  /// With `merge`, links that carry the same flows become one.
  Traffic finish(bool merge = true) &&;

 private:
  void add_nvlink(GpuIndex from, GpuIndex to);
  void add_network(NodeIndex from, NodeIndex to, std::uint64_t connection);
  std::uint32_t gate_of(NodeIndex nic, LinkIndex uplink);
  static void add_use(std::vector<LinkUse>& uses, std::size_t first, std::uint32_t& position, LinkUse use);

  const Topology& topology_;
  Router router_;
  bool steer_;
  std::uint64_t draw_;
  std::optional<SpreadRoutes> spread_;
  Traffic traffic_;
  std::uint32_t job_ = 0;
  Pattern pattern_;
  double pattern_bytes_ = 0;
  FlowShape flow_;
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
