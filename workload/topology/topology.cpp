#include "workload/topology/topology.h"

namespace echelon {

Topology Topology::of_hosts(int count, const HostShape& shape) {
  Topology topology;
  for (int host = 0; host < count; ++host) topology.add_host("h" + std::to_string(host), shape);
  return topology;
}

Topology Topology::star(int hosts, BitRate rate) {
  Topology star = of_hosts(hosts);
  const NodeIndex centre = star.add_switch("switch");
  for (const Host& host : star.hosts()) star.connect(host.first_nic, centre, {rate});
  return star;
}

NodeIndex Topology::add_node(std::string name) {
  names_.push_back(std::move(name));
  return static_cast<NodeIndex>(names_.size() - 1);
}

const Host& Topology::add_host(const std::string& name, const HostShape& shape) {
  const auto index = static_cast<std::uint32_t>(hosts_.size());
  hosts_by_name_[name] = index;
  hosts_.push_back({name, shape, static_cast<GpuIndex>(gpu_count()), static_cast<NodeIndex>(names_.size()),
                    static_cast<LinkIndex>(links_.size())});
  host_of_.insert(host_of_.end(), shape.gpus, index);
  for (int nic = 0; nic < shape.nics; ++nic) {
    const NodeIndex node = add_node(shape.nics == 1 ? name : name + "/nic" + std::to_string(nic));
    nodes_by_name_[names_[node]] = node;
  }
  if (shape.nvlink && shape.gpus > 1) {
    ++switch_count_;
    const NodeIndex centre = add_node(name + "/nvswitch");
    for (int gpu = 0; gpu < shape.gpus; ++gpu) {
      add_links(add_node(name + "/gpu" + std::to_string(gpu)), centre, *shape.nvlink, true);
    }
  }
  return hosts_.back();
}

NodeIndex Topology::add_switch(const std::string& name) {
  ++switch_count_;
  return nodes_by_name_[name] = add_node(name);
}

void Topology::connect(NodeIndex one, NodeIndex other, Wire wire) { add_links(one, other, wire, false); }

void Topology::connect_in_a_ring(const std::vector<NodeIndex>& nodes, Wire wire) {
  for (std::size_t next = 1; next < nodes.size(); ++next) connect(nodes[next - 1], nodes[next], wire);
  if (nodes.size() > 2) connect(nodes.back(), nodes.front(), wire);
}

void Topology::set_nvlink(GpuIndex gpu, Wire wire) {
  if (const std::optional<LinkIndex> leaving = nvlink_of(gpu)) set_wire(*leaving, wire);
}

void Topology::set_wire(LinkIndex link, Wire wire) {
  for (const LinkIndex direction : {link, link ^ 1}) {
    links_[direction].rate = wire.rate;
    links_[direction].latency = wire.latency;
  }
}

void Topology::add_links(NodeIndex one, NodeIndex other, Wire wire, bool inside_host) {
  links_.push_back({one, other, wire.rate, wire.latency, inside_host});
  links_.push_back({other, one, wire.rate, wire.latency, inside_host});
}

std::optional<NodeIndex> Topology::find_node(const std::string& name) const {
  const auto found = nodes_by_name_.find(name);
  if (found == nodes_by_name_.end()) return std::nullopt;
  return found->second;
}

const Host* Topology::find_host(const std::string& name) const {
  const auto found = hosts_by_name_.find(name);
  return found == hosts_by_name_.end() ? nullptr : &hosts_[found->second];
}

std::string Topology::name_of(LinkIndex link) const {
  return names_[links_[link].from] + " -> " + names_[links_[link].to];
}

NodeIndex Topology::nic_of(GpuIndex gpu) const {
  const Host& host = host_of(gpu);
  return host.first_nic + (gpu - host.first_gpu) * host.shape.nics / host.shape.gpus;
}

std::optional<LinkIndex> Topology::nvlink_of(GpuIndex gpu) const {
  const Host& host = host_of(gpu);
  if (!host.shape.nvlink || host.shape.gpus == 1) return std::nullopt;
  return host.first_nvlink + 2 * (gpu - host.first_gpu);
}

}  // namespace echelon
