#include "workload/formats/ib_fabric.h"

#include <fmt/core.h>

#include <array>
#include <cstring>
#include <map>
#include <set>

#include "base/text.h"
#include "workload/formats/terminal_text.h"
#include "workload/job/task.h"

namespace echelon {
namespace {

/// SHARP's engine inside a switch shows as an adapter.
bool is_aggregation_node(const IbFabric::Node& node) {
  return node.is_adapter && lowercase(node.description).find("aggregation node") != std::string::npos;
}

/// A host describes its adapters as "HOST DEVICE". Until it does, they have their maker's description.
std::string host_name_in(const std::string& description) {
  constexpr auto kNoHosts = std::to_array<std::string_view>(
      {"localhost", "(none)", "mellanox", "nvidia", "qlogic", "intel", "voltaire", "cornelis"});
  const std::string lower = lowercase(description);
  const std::vector<std::string_view> words = words_of(lower);
  if (words.empty()) return "";
  const std::string_view first = words[0].substr(0, words[0].find('.'));
  const bool is_part_number = first.size() > 2 && first.starts_with("mt") && is_digit(first[2]);
  const bool is_device =
      first.starts_with("hca-") || first.starts_with("mlx4_") || first.starts_with("mlx5_");
  if (std::ranges::count(kNoHosts, first) > 0 || lower.ends_with("mellanox technologies") ||
      (is_part_number && lower.find("connectx") != std::string::npos) || (is_device && words.size() == 1))
    return "";
  return std::string(words_of(description)[0]);
}

/// So that "node9" comes before "node10".
bool is_naturally_before(const std::string& one, const std::string& other) {
  return strverscmp(one.c_str(), other.c_str()) < 0;
}

class IbTopologyBuilder {
 public:
  IbTopologyBuilder(const IbFabric& fabric, const std::string& file, const FabricAssumptions& assumed)
      : fabric_(fabric), file_(file), assumed_(assumed) {
    for (const IbFabric::Cable& cable : fabric.cables) {
      if (!is_aggregation_node(node_at(cable.one)) && !is_aggregation_node(node_at(cable.other)))
        cables_.push_back(cable);
    }
  }

  Topology build() && {
    for (const Machine& machine : machines()) add_host(machine);
    if (topology_.hosts().empty()) throw InputError({file_}, "has no link to a host's adapter");
    add_switches();
    add_links();
    topology_.rules.routing = Routing::destination;
    topology_.diagnostics.add(
        Diagnostic::Kind::interpretation,
        fmt::format("ibnetdiscover shows no GPUs. Taken: {} (--gpus-per-node).",
                    assumed_.gpus_per_node ? counted(*assumed_.gpus_per_node, "GPU") + " a host"
                                           : "a GPU for each port of a host"));
    return std::move(topology_);
  }

 private:
  using Port = IbFabric::Port;
  struct Machine {
    std::string name;
    bool is_named = false;
    std::vector<Port> ports;
  };

  const IbFabric::Node& node_at(const Port& port) const { return fabric_.nodes[port.node]; }

  /// By node; empty where the description does not tell the host.
  std::vector<std::string> host_names() const {
    std::vector<std::string> names;
    std::set<std::string_view> descriptions;
    std::set<std::string> shared;
    for (const IbFabric::Node& node : fabric_.nodes) {
      names.push_back(node.is_adapter ? host_name_in(node.description) : "");
      // One host has no two devices of one name, so these are hosts that were all installed as "ubuntu".
      if (node.is_adapter && words_of(node.description).size() > 1 &&
          !descriptions.insert(node.description).second)
        shared.insert(names.back());
    }
    for (std::string& name : names) {
      if (shared.contains(name)) name.clear();
    }
    return names;
  }

  /// Jobs fill hosts in their order, so those with the most ports, which have the GPUs, come first.
  std::vector<Machine> machines() {
    const std::vector<std::string> names = host_names();
    std::map<std::string, std::size_t> first_of_card;
    for (std::size_t node = 0; node < names.size(); ++node) {
      if (!fabric_.nodes[node].is_adapter || fabric_.nodes[node].system.empty()) continue;
      std::size_t& first = first_of_card.try_emplace(fabric_.nodes[node].system, node).first->second;
      if (names[first].empty() && !names[node].empty()) first = node;
    }
    std::map<std::string, Machine> by_name;
    for (const IbFabric::Cable& cable : cables_) {
      for (const Port& port : {cable.one, cable.other}) {
        if (!node_at(port).is_adapter) continue;
        const auto card = first_of_card.find(node_at(port).system);
        const std::size_t node =
            names[port.node].empty() && card != first_of_card.end() ? card->second : port.node;
        const bool is_named = !names[node].empty();
        const std::string& name = is_named ? names[node] : fabric_.nodes[node].id;
        by_name.try_emplace(name, Machine{name, is_named}).first->second.ports.push_back(port);
      }
    }
    std::vector<Machine> sorted;
    sorted.reserve(by_name.size());
    for (auto& entry : by_name) sorted.push_back(std::move(entry.second));
    std::ranges::stable_sort(sorted, is_naturally_before, &Machine::name);
    std::ranges::stable_sort(sorted, std::greater(), [](const Machine& machine) {
      return std::pair(machine.is_named, machine.ports.size());
    });
    if (const auto unnamed = std::ranges::count(sorted, false, &Machine::is_named); unnamed > 0)
      topology_.diagnostics.add(
          Diagnostic::Kind::interpretation,
          fmt::format("Cards whose descriptions do not tell their host, each taken as a host: {}. To name "
                      "them, run rdma-ndd on the hosts.",
                      unnamed));
    return sorted;
  }

  void add_host(Machine machine) {
    const auto ports = static_cast<int>(machine.ports.size());
    if (ports > HostShape::kMostGpus)
      throw InputError({file_}, fmt::format("{} has {} ports, above the limit of {}", quote(machine.name),
                                            ports, HostShape::kMostGpus));
    // Hosts number their devices alike, so this order keeps each rail at one NIC's number.
    std::ranges::sort(machine.ports);
    std::ranges::stable_sort(machine.ports, is_naturally_before, [&](const Port& port) -> const std::string& {
      return node_at(port).description;
    });
    const int gpus = assumed_.gpus_per_node.value_or(ports);
    const int nics = std::min(ports, gpus);
    const NodeIndex first_nic =
        topology_.add_host(unused(machine.name), {.gpus = gpus, .nics = nics, .forwards = false}).first_nic;
    if (topology_.gpu_count() > kMostRanks)
      throw InputError({file_}, fmt::format("the hosts are above the limit of {} GPUs", kMostRanks));
    for (int at = 0; at < ports; ++at) nic_at_[machine.ports[at]] = first_nic + at * nics / ports;
  }

  std::string unused(std::string name) const {
    std::ranges::replace(name, '/', '-');  // In a topology, it sets a NIC apart from its host.
    while (topology_.find_node(name) || topology_.find_host(name) != nullptr) name += '+';
    return name;
  }

  /// Unmanaged switches of one model all have the same description.
  void add_switches() {
    std::map<std::string_view, int> uses;
    for (const IbFabric::Node& node : fabric_.nodes) ++uses[node.description];
    switch_at_.resize(fabric_.nodes.size());
    for (std::size_t at = 0; at < fabric_.nodes.size(); ++at) {
      const IbFabric::Node& node = fabric_.nodes[at];
      const bool is_distinct = !node.description.empty() && uses[node.description] == 1;
      if (!node.is_adapter)
        switch_at_[at] = topology_.add_switch(unused(is_distinct ? node.description : node.id));
    }
  }

  void add_links() {
    const auto end_at = [&](const Port& port) {
      return node_at(port).is_adapter ? nic_at_.at(port) : switch_at_[port.node];
    };
    std::size_t unrated = 0;
    for (const IbFabric::Cable& cable : cables_) {
      if (end_at(cable.one) == end_at(cable.other)) continue;  // A loopback cable.
      topology_.connect(end_at(cable.one), end_at(cable.other), {cable.rate.value_or(assumed_.link_rate)});
      if (!cable.rate) ++unrated;
    }
    if (unrated > 0)
      topology_.diagnostics.add(
          Diagnostic::Kind::assumed_links,
          fmt::format("The file has no known width and speed for {}. Taken: {} (--link-rate).",
                      counted(unrated, "link"), to_string(assumed_.link_rate)));
  }

  const IbFabric& fabric_;
  const std::string& file_;
  const FabricAssumptions& assumed_;
  std::vector<IbFabric::Cable> cables_;
  Topology topology_;
  std::map<Port, NodeIndex> nic_at_;
  std::vector<NodeIndex> switch_at_;  // By node.
};

}  // namespace

Topology topology_of(const IbFabric& fabric, const std::string& file, const FabricAssumptions& assumed) {
  return IbTopologyBuilder(fabric, file, assumed).build();
}

}  // namespace echelon
