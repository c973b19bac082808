#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/diagnostic.h"
#include "base/input_error.h"
#include "base/units.h"
#include "workload/topology/fabric_rules.h"

namespace echelon {

using NodeIndex = std::uint32_t;
using LinkIndex = std::uint32_t;
using GpuIndex = std::uint32_t;

struct Wire {
  BitRate rate;  ///< What is left for payload.
  Seconds latency{0};
  double efficiency = 1;  ///< The share of its nominal rate that `rate` is.
};

/// One direction of a full-duplex link. The other direction's index differs in its lowest bit.
struct Link {
  NodeIndex from = 0;
  NodeIndex to = 0;
  BitRate rate;
  Seconds latency{0};
  bool inside_host = false;
};

/// A name or a whole path that is looked up later, and where it was written.
struct Reference {
  std::string name;
  SourceLine where;
};

struct HostShape {
  static constexpr int kMostGpus = 1024;

  int gpus = 1;
  int nics = 1;                ///< At most one for each GPU. Neighbouring GPUs share one.
  std::optional<Wire> nvlink;  ///< From each GPU to the host's switch. Without it, such transfers are free.
  bool forwards = true;        ///< Whether a NIC with links to several switches passes traffic between them.
  std::optional<Reference> gpu;
};

struct Host {
  std::string name;
  HostShape shape;
  GpuIndex first_gpu = 0;
  NodeIndex first_nic = 0;
  LinkIndex first_nvlink = 0;
};

enum class Routing {
  ecmp,         ///< A hash of the connection picks among the shortest paths, so connections can collide.
  destination,  ///< Destinations take the shortest paths in turn, as in InfiniBand's fat-tree routing.
  spraying      ///< Each switch spreads packets evenly over the shortest paths, so nothing collides.
};

/// As files spell them, in the order of the enumeration.
inline const std::vector<std::string> kRoutingNames = {"ecmp", "destination", "spraying"};

enum class AllReduceAlgorithm { ring, tree, fastest };

/// How the fabric and NCCL use the links.
struct TrafficRules {
  Routing routing = Routing::ecmp;
  bool pxn = false;  ///< A send crosses NVLink to leave on its destination's rail.
  AllReduceAlgorithm allreduce = AllReduceAlgorithm::ring;
  bool nvls = false;            ///< A host's NVSwitch does the reducing inside it.
  int channels = 2;             ///< For each NIC of a ring or tree, and for each peer of a send.
  int queue_pairs = 1;          ///< For each channel. Each is hashed on its own.
  std::optional<Bytes> buffer;  ///< What a collective's channel moves in a round trip, at most.
  Seconds launch{0};            ///< Added to every operation.
  /// Added to a collective while its pipeline fills, and in proportion to one below `kRampBytes`.
  Seconds ramp{0};
  std::optional<BitRate> copy;  ///< At which a GPU handles its own share of a collective, on top of the rest.

  /// Added between hosts for each step of a ring and each level of a tree, and in proportion below
  /// `kFillBytes`.
  Seconds ring_step{0};
  Seconds tree_step{0};
  /// The most that NCCL's own work allows between hosts: of a ring's bus bandwidth, to one peer, and to a
  /// peer that is reached through another GPU's NIC.
  std::optional<BitRate> ring_rate;
  std::optional<BitRate> send_rate;
  std::optional<BitRate> relay_rate;

  static constexpr Bytes kNcclsBuffer{4 << 20};
  static constexpr double kFillBytes = 32 << 20;
  static constexpr double kRampBytes = 512 << 10;  ///< NCCL's chunk.
};

struct Clos;

/// Hosts with their GPUs and NICs, and switches, joined by full-duplex links.
class Topology {
 public:
  static constexpr std::size_t kMostLinks = 8'000'000;

  /// Hosts named h0, h1 and so on, with no links yet.
  static Topology of_hosts(int count, const HostShape& shape = {});
  /// Every host on its own link to one non-blocking switch.
  static Topology star(int hosts, BitRate rate);

  /// Names must be new. A lone NIC has its host's name, and others are HOST/nic0 and so on.
  const Host& add_host(const std::string& name, const HostShape& shape = {});
  NodeIndex add_switch(const std::string& name);
  void connect(NodeIndex one, NodeIndex other, Wire wire);
  /// Two nodes get one link.
  void connect_in_a_ring(const std::vector<NodeIndex>& nodes, Wire wire);
  /// For a GPU whose NVLink differs from the others' in its host.
  void set_nvlink(GpuIndex gpu, Wire wire);
  /// Both directions.
  void set_wire(LinkIndex link, Wire wire);

  /// A switch or a NIC.
  std::optional<NodeIndex> find_node(const std::string& name) const;
  const Host* find_host(const std::string& name) const;

  const std::vector<std::string>& names() const { return names_; }
  const std::vector<Host>& hosts() const { return hosts_; }
  const std::vector<Link>& links() const { return links_; }
  std::size_t gpu_count() const { return host_of_.size(); }
  /// With the hosts' NVSwitches, as links() has their NVLinks.
  std::size_t switch_count() const { return switch_count_; }
  std::string name_of(LinkIndex link) const;

  std::uint32_t host_index_of(GpuIndex gpu) const { return host_of_[gpu]; }
  const Host& host_of(GpuIndex gpu) const { return hosts_[host_of_[gpu]]; }
  NodeIndex nic_of(GpuIndex gpu) const;
  /// The direction that leaves the GPU.
  std::optional<LinkIndex> nvlink_of(GpuIndex gpu) const;

  TrafficRules rules;
  FabricRules fabric;
  bool has_its_own_fabric = false;     ///< Its file has the key.
  std::shared_ptr<const Clos> recipe;  ///< If it was generated as one.
  std::vector<int> dimensions;  ///< Of an ASTRA-sim network, innermost first; traces may name groups by them.
  Diagnostics diagnostics;

 private:
  NodeIndex add_node(std::string name);
  void add_links(NodeIndex one, NodeIndex other, Wire wire, bool inside_host);

  std::vector<std::string> names_;
  std::unordered_map<std::string, NodeIndex> nodes_by_name_;
  std::unordered_map<std::string, std::uint32_t> hosts_by_name_;
  std::vector<Host> hosts_;
  std::vector<std::uint32_t> host_of_;
  std::vector<Link> links_;
  std::size_t switch_count_ = 0;
};

}  // namespace echelon
