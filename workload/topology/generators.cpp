#include "workload/topology/generators.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>

namespace echelon {
namespace {

int at_least_one(double count) { return static_cast<int>(std::clamp(std::round(count), 1.0, 1e9)); }

int ports_per_leaf(const Clos& clos) {
  return clos.hosts_per_leaf * (clos.rails == Clos::Rails::none ? clos.host.nics : 1);
}

int spines_per_pod(const Clos& clos) {
  return clos.spines.value_or(at_least_one(ports_per_leaf(clos) / clos.oversubscription));
}

class ClosBuilder {
 public:
  explicit ClosBuilder(const Clos& clos)
      : clos_(clos), topology_(Topology::of_hosts(clos.hosts, clos.host)) {}

  Topology build() && {
    std::vector<NodeIndex> borders;
    for (int site = 0; site < clos_.sites; ++site) {
      const auto first_host = [&](std::int64_t number) {
        return static_cast<int>(number * clos_.hosts / clos_.sites);
      };
      const std::vector<NodeIndex> top = add_site(first_host(site), first_host(site + 1));
      if (clos_.sites == 1) break;
      const NodeIndex border = topology_.add_switch("site" + std::to_string(site));
      // Only the links between the sites are to be thin.
      connect_all(top, {&border, 1}, clos_.site_link.rate.bits_per_second * clos_.sites);
      for (const NodeIndex other : borders) topology_.connect(other, border, clos_.site_link);
      borders.push_back(border);
    }
    if (clos_.sites > 1) topology_.rules.buffer = TrafficRules::kNcclsBuffer;
    return std::move(topology_);
  }

 private:
  /// Returns the switches of its highest tier.
  std::vector<NodeIndex> add_site(int first_host, int last_host) {
    const int rails = clos_.rails == Clos::Rails::none ? 1 : clos_.host.nics;
    std::vector<std::vector<NodeIndex>> fabrics(clos_.rails == Clos::Rails::only ? rails : 1);
    for (int first = first_host; first < last_host; first += clos_.hosts_per_leaf) {
      const std::vector<NodeIndex> leaves = add_switches("leaf", rails, leaves_);
      for (int rail = 0; rail < rails; ++rail) fabrics[rail % fabrics.size()].push_back(leaves[rail]);
      for (int host = first; host < std::min(first + clos_.hosts_per_leaf, last_host); ++host) {
        for (int nic = 0; nic < clos_.host.nics; ++nic)
          topology_.connect(topology_.hosts()[host].first_nic + nic, leaves[nic % rails], clos_.nic);
      }
    }
    std::vector<NodeIndex> top;
    for (const std::vector<NodeIndex>& leaves : fabrics) top = leaves.size() > 1 ? join(leaves) : leaves;
    return top;
  }

  std::vector<NodeIndex> add_switches(const std::string& tier, int count, int& numbered) {
    std::vector<NodeIndex> added(count);
    for (NodeIndex& node : added) node = topology_.add_switch(tier + std::to_string(numbered++));
    return added;
  }

  void connect_all(std::span<const NodeIndex> lower, std::span<const NodeIndex> upper, double rate) {
    for (const NodeIndex below : lower) {
      for (const NodeIndex above : upper) topology_.connect(below, above, {{rate}, clos_.switch_latency});
    }
  }

  std::vector<NodeIndex> join(std::span<const NodeIndex> leaves) {
    const int spines = spines_per_pod(clos_);
    const double uplink =
        clos_.nic.rate.bits_per_second * ports_per_leaf(clos_) / clos_.oversubscription / spines;
    const std::size_t pod_size = clos_.leaves_per_pod ? *clos_.leaves_per_pod : leaves.size();
    std::vector<std::vector<NodeIndex>> planes(spines);  // The same spine of every pod.
    for (std::size_t first = 0; first < leaves.size(); first += pod_size) {
      const std::vector<NodeIndex> pod = add_switches("spine", spines, spines_);
      connect_all(leaves.subspan(first, std::min(pod_size, leaves.size() - first)), pod, uplink);
      for (int spine = 0; spine < spines; ++spine) planes[spine].push_back(pod[spine]);
    }
    std::vector<NodeIndex> top;
    if (leaves.size() <= pod_size) {
      for (const std::vector<NodeIndex>& plane : planes) top.push_back(plane[0]);
      return top;
    }
    const double uplinks_worth = static_cast<double>(pod_size) / clos_.core_oversubscription;
    const int cores = at_least_one(uplinks_worth);
    for (const std::vector<NodeIndex>& plane : planes) {
      const std::vector<NodeIndex> above = add_switches("core", cores, cores_);
      connect_all(plane, above, uplink * uplinks_worth / cores);
      top.insert(top.end(), above.begin(), above.end());
    }
    return top;
  }

  const Clos& clos_;
  Topology topology_;
  int leaves_ = 0;
  int spines_ = 0;
  int cores_ = 0;
};

}  // namespace

double Clos::link_bound() const {
  const double leaves =
      (std::ceil(1.0 * hosts / hosts_per_leaf) + sites - 1) * (rails == Rails::none ? 1 : host.nics);
  const bool pods = leaves_per_pod && leaves > *leaves_per_pod;
  const double above_a_spine =
      pods ? std::ceil(leaves / *leaves_per_pod) * at_least_one(*leaves_per_pod / core_oversubscription) : 0;
  return 1.0 * hosts * (host.nics + host.gpus) +
         (leaves + above_a_spine) * spines_per_pod(*this) * std::min(sites, 2) + sites * (sites - 1.0);
}

Topology Clos::build() const {
  Topology topology = ClosBuilder(*this).build();
  topology.recipe = std::make_shared<Clos>(*this);
  return topology;
}

Topology Torus::build() const {
  const int count = std::accumulate(dimensions.begin(), dimensions.end(), 1, std::multiplies());
  Topology topology = Topology::of_hosts(count, host);
  int stride = 1;
  for (const int size : dimensions) {
    for (int first = 0; first < count; ++first) {
      if (first / stride % size != 0) continue;
      std::vector<NodeIndex> ring(size);
      for (int member = 0; member < size; ++member)
        ring[member] = topology.hosts()[first + member * stride].first_nic;
      topology.connect_in_a_ring(ring, link);
    }
    stride *= size;
  }
  return topology;
}

}  // namespace echelon
