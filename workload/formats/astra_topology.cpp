#include <fmt/core.h>

#include "workload/formats/foreign_topologies.h"
#include "workload/job/task.h"

namespace echelon {
namespace {

/// The file says GB/s, and ASTRA-sim computes with 2^30 bytes a second.
constexpr double kBitsPerUnit = 8.0 * (1 << 30);

enum class Shape { ring, with_switch, fully_connected };

struct Dimension {
  Shape shape;
  int size;
  Wire wire;
};

std::vector<Dimension> read_dimensions(const YamlField& root) {
  root.allow_keys({"topology", "npus_count", "bandwidth", "latency"});
  const std::vector<YamlField> shapes = root["topology"].items();
  if (shapes.empty()) root["topology"].fail("'topology' needs at least one dimension");
  const auto list = [&](const char* key) {
    std::vector<YamlField> items = root[key].items();
    if (items.size() != shapes.size())
      root[key].fail(
          fmt::format("'{}' has {} entries and 'topology' has {}", key, items.size(), shapes.size()));
    return items;
  };
  const std::vector<YamlField> sizes = list("npus_count");
  const std::vector<YamlField> rates = list("bandwidth");
  const std::vector<YamlField> latencies = list("latency");
  std::vector<Dimension> dimensions;
  double npus = 1;
  double links_each = 0;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Dimension& added = dimensions.emplace_back(Dimension{
        static_cast<Shape>(shapes[i].choice({"ring", "switch", "fullyconnected"})),
        sizes[i].integer(1, kMostRanks),
        {{rates[i].number(1e-6, 1e8) * kBitsPerUnit}, Seconds{latencies[i].number(0, 1e12) * 1e-9}}});
    npus *= added.size;
    links_each += added.shape == Shape::fully_connected ? added.size / 2.0 : 1;
    if (npus > kMostRanks || npus * links_each > Topology::kMostLinks)
      sizes[i].fail(fmt::format("the network is above the limit of {} NPUs or {} links", kMostRanks,
                                Topology::kMostLinks));
  }
  return dimensions;
}

}  // namespace

bool is_astra_topology(const YamlField& root) {
  return root.is_map() && (root.find("npus_count") || (root.find("bandwidth") && root.find("topology")));
}

Topology read_astra_topology(const YamlField& root) {
  const std::vector<Dimension> dimensions = read_dimensions(root);
  int npus = 1;
  for (const Dimension& dimension : dimensions) npus *= dimension.size;
  Topology topology = Topology::of_hosts(npus);
  topology.rules.routing = Routing::destination;
  int stride = 1;
  for (const auto& [shape, size, wire] : dimensions) {
    for (int first = 0; first < npus && size > 1; ++first) {
      if (first / stride % size != 0) continue;
      std::vector<NodeIndex> group(size);
      for (int member = 0; member < size; ++member) group[member] = topology.nic_of(first + member * stride);
      if (shape == Shape::ring) topology.connect_in_a_ring(group, wire);
      if (shape == Shape::with_switch) {
        const NodeIndex centre = topology.add_switch("switch" + std::to_string(topology.switch_count()));
        for (const NodeIndex member : group) topology.connect(member, centre, wire);
      }
      for (int one = 0; shape == Shape::fully_connected && one < size; ++one) {
        for (int other = 0; other < one; ++other) topology.connect(group[other], group[one], wire);
      }
    }
    stride *= size;
    topology.dimensions.push_back(size);
  }
  return topology;
}

}  // namespace echelon
