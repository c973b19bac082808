#include <fmt/core.h>

#include <algorithm>

#include "workload/scenario/readers.h"
#include "workload/topology/generators.h"

namespace echelon {
namespace {

enum class Generator { leaf_spine, fat_tree, rail_optimised, rail_only, torus };

constexpr int kMostSites = 256;
constexpr int kMostPorts = 1 << 16;

Generator read_generator(const YamlField& field) {
  const std::size_t chosen =
      field.choice({"leaf-spine", "fat-tree", "rail-optimised", "rail-only", "torus", "rail-optimized"});
  return chosen > static_cast<std::size_t>(Generator::torus) ? Generator::rail_optimised
                                                             : static_cast<Generator>(chosen);
}

void allow_keys(const YamlField& field, std::vector<std::string> keys) {
  keys.insert(keys.end(), {"version", "generate", "host", "nic", "routing", "nccl", "fabric"});
  field.allow_keys(keys);
}

HostShape read_host(const YamlField& field) {
  const auto host = field.find("host");
  return host ? read_host_shape(*host, {}) : HostShape{};
}

void check_size(const YamlField& field, double gpus, double links) {
  if (gpus <= kMostRanks && links <= Topology::kMostLinks) return;
  field.fail(
      fmt::format("the cluster would have {:.0f} GPUs and about {:.0f} links; the limits are {} and {}", gpus,
                  links, kMostRanks, Topology::kMostLinks));
}

Topology read_torus(const YamlField& field) {
  allow_keys(field, {"dimensions"});
  Torus torus{{}, read_host(field), read_wire(field["nic"])};
  if (torus.host.nics > 1)
    field["host"].fail("the hosts of a torus have one NIC, with a port for each neighbour");
  double hosts = 1;
  for (const YamlField& size : field["dimensions"].items()) {
    hosts *= torus.dimensions.emplace_back(size.integer(1, kMostRanks));
    check_size(field, hosts * torus.host.gpus, hosts * static_cast<double>(torus.dimensions.size()));
  }
  return torus.build();
}

}  // namespace

Topology read_generated_topology(const YamlField& field, const ClusterDemand& demand, bool grows) {
  const Generator generator = read_generator(field["generate"]);
  if (generator == Generator::torus) return read_torus(field);
  std::vector<std::string> keys = {"hosts", "hosts_per_leaf", "spines", "oversubscription", "switch_latency"};
  if (generator != Generator::leaf_spine)
    keys.insert(keys.end(), {"leaves_per_pod", "core_oversubscription"});
  if (generator != Generator::rail_only) keys.emplace_back("sites");
  allow_keys(field, keys);

  Clos clos{.host = read_host(field), .nic = read_wire(field["nic"])};
  const auto hosts = field.find("hosts");
  if (hosts) clos.hosts = hosts->integer(1, kMostRanks);
  clos.grows = grows || !hosts;
  if (clos.grows) clos.hosts = std::max(clos.hosts, demand.hosts_needed(clos.host.gpus));
  clos.rails = generator == Generator::rail_only        ? Clos::Rails::only
               : generator == Generator::rail_optimised ? Clos::Rails::optimised
                                                        : Clos::Rails::none;
  if (const auto count = field.find("hosts_per_leaf")) clos.hosts_per_leaf = count->integer(1, kMostPorts);
  if (const auto count = field.find("spines")) clos.spines = count->integer(1, kMostPorts);
  if (generator == Generator::fat_tree) clos.leaves_per_pod = clos.hosts_per_leaf;
  if (const auto count = field.find("leaves_per_pod")) clos.leaves_per_pod = count->integer(1, kMostPorts);
  if (const auto ratio = field.find("oversubscription")) clos.oversubscription = ratio->ratio();
  if (const auto ratio = field.find("core_oversubscription")) clos.core_oversubscription = ratio->ratio();
  const auto latency = field.find("switch_latency");
  clos.switch_latency = latency ? latency->time() : clos.nic.latency;
  if (const auto sites = field.find("sites")) {
    clos.site_link = read_wire(*sites, {"count"});
    clos.sites = (*sites)["count"].integer(1, kMostSites);
    if (clos.grows) clos.hosts = (clos.hosts + clos.sites - 1) / clos.sites * clos.sites;
    if (clos.hosts < clos.sites) sites->fail("there are more sites than hosts");
  }
  check_size(field, 1.0 * clos.hosts * clos.host.gpus, clos.link_bound());
  return clos.build();
}

}  // namespace echelon
