#include "scheduler/topology/router.h"

#include <algorithm>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/pending/disjoint_sets.hpp>
#include <boost/range/iterator_range.hpp>
#include <limits>
#include <map>
#include <numeric>

#include "scheduler/base/hash.h"

namespace echelon {
namespace {

using Vertex = std::uint32_t;
struct Edge {
  LinkIndex link;
};
using Graph = boost::compressed_sparse_row_graph<boost::directedS, boost::no_property, Edge,
                                                 boost::no_property, Vertex, Vertex>;
constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

}  // namespace

/// Searches run on the core: the network without its stubs, which are nodes with a single link.
struct Router::Data {
  const Topology& topology;
  std::vector<NodeIndex> component;
  std::vector<LinkIndex> stub_link;  // Leaving the node; kNone in the core.
  std::vector<Vertex> vertex_of;
  std::vector<std::uint32_t> ordinal;  // Counts the stubs of one switch in a row.
  Graph core;
  std::vector<Vertex> twin;  // The first vertex with the same neighbours. Twins share a search.
  std::vector<std::vector<std::uint32_t>> distances_to;
  std::size_t cached = 0;
  std::vector<Graph::edge_descriptor> choices;

  void find_components_and_stubs() {
    const std::size_t nodes = topology.names().size();
    const std::vector<Link>& links = topology.links();
    std::vector<NodeIndex> ranks(nodes);
    std::vector<NodeIndex> parents(nodes);
    boost::disjoint_sets sets(
        boost::make_iterator_property_map(ranks.begin(), boost::identity_property_map()),
        boost::make_iterator_property_map(parents.begin(), boost::identity_property_map()));
    for (NodeIndex node = 0; node < nodes; ++node) sets.make_set(node);
    std::vector<std::uint32_t> degree(nodes);
    for (const Link& link : links) {
      if (link.inside_host) continue;
      ++degree[link.from];
      sets.union_set(link.from, link.to);
    }
    for (NodeIndex node = 0; node < nodes; ++node) component.push_back(sets.find_set(node));

    stub_link.assign(nodes, kNone);
    std::vector<NodeIndex> stubs;
    for (LinkIndex index = 0; index < links.size(); ++index) {
      const Link& link = links[index];
      if (link.inside_host || degree[link.from] > 1 || degree[link.to] == 1) continue;
      stub_link[link.from] = index;
      stubs.push_back(link.from);
    }
    std::stable_sort(stubs.begin(), stubs.end(), [&](NodeIndex a, NodeIndex b) {
      return links[stub_link[a]].to < links[stub_link[b]].to;
    });
    ordinal.resize(nodes);
    std::iota(ordinal.begin(), ordinal.end(), 0);
    for (std::uint32_t i = 0; i < stubs.size(); ++i) ordinal[stubs[i]] = i;

    Vertex vertices = 0;
    for (NodeIndex node = 0; node < nodes; ++node)
      vertex_of.push_back(degree[node] > 0 && stub_link[node] == kNone ? vertices++ : kNone);
    distances_to.resize(vertices);
  }

  void build_core() {
    std::vector<std::pair<Vertex, Vertex>> ends;
    std::vector<Edge> edges;
    for (LinkIndex index = 0; index < topology.links().size(); ++index) {
      const Link& link = topology.links()[index];
      if (vertex_of[link.from] == kNone || vertex_of[link.to] == kNone) continue;
      ends.emplace_back(vertex_of[link.from], vertex_of[link.to]);
      edges.push_back({index});
    }
    core = Graph(boost::edges_are_unsorted_multi_pass, ends.begin(), ends.end(), edges.begin(),
                 static_cast<Vertex>(distances_to.size()));
    std::map<std::vector<Vertex>, Vertex> by_neighbours;
    for (Vertex vertex = 0; vertex < distances_to.size(); ++vertex) {
      const auto [first, last] = boost::adjacent_vertices(vertex, core);
      std::vector<Vertex> neighbours(first, last);
      std::sort(neighbours.begin(), neighbours.end());
      twin.push_back(by_neighbours.try_emplace(std::move(neighbours), vertex).first->second);
    }
  }

  const std::vector<std::uint32_t>& search_from(Vertex root) {
    constexpr std::size_t kMostCachedEntries = std::size_t{1} << 26;
    if (!distances_to[root].empty()) return distances_to[root];
    if ((cached += twin.size()) > kMostCachedEntries) {
      distances_to = std::vector<std::vector<std::uint32_t>>(twin.size());
      cached = twin.size();
    }
    std::vector<std::uint32_t>& distances = distances_to[root];
    distances.assign(twin.size(), kNone);
    distances[root] = 0;
    boost::breadth_first_search(core, root,
                                boost::visitor(boost::make_bfs_visitor(
                                    boost::record_distances(distances.data(), boost::on_tree_edge()))));
    return distances;
  }

  void walk(Vertex from, Vertex to, std::uint64_t digits, std::vector<LinkIndex>& path) {
    const std::vector<std::uint32_t>& distances = search_from(twin[to]);
    while (from != to) {
      // The search began at a twin of `to`, which is two hops from it.
      const std::uint32_t left = distances[from] == 0 ? 2 : distances[from];
      choices.clear();
      for (const auto edge : boost::make_iterator_range(boost::out_edges(from, core))) {
        const Vertex next = boost::target(edge, core);
        if (left == 1 ? next == to : distances[next] == left - 1) choices.push_back(edge);
      }
      if (topology.rules.routing == Routing::ecmp) digits = mix(digits, from);
      const auto chosen = choices[digits % choices.size()];
      digits /= choices.size();
      path.push_back(core[chosen].link);
      from = boost::target(chosen, core);
    }
  }
};

Router::Router(const Topology& topology) : data_(new Data{topology}) {
  data_->find_components_and_stubs();
  data_->build_core();
}

Router::~Router() = default;

std::optional<Router::Crossing> Router::crossing(GpuIndex from, GpuIndex to) const {
  const Topology& topology = data_->topology;
  const auto connected = [&](GpuIndex a, GpuIndex b) {
    return data_->component[topology.nic_of(a)] == data_->component[topology.nic_of(b)];
  };
  const Host& source = topology.host_of(from);
  const Host& target = topology.host_of(to);
  if (topology.rules.pxn && source.shape.gpus == target.shape.gpus) {
    const GpuIndex on_rail = source.first_gpu + (to - target.first_gpu);
    if (topology.nic_of(on_rail) != topology.nic_of(from) && connected(on_rail, to))
      return Crossing{on_rail, to};
  }
  const auto nth_from = [](const Host& host, GpuIndex gpu, int n) {
    return host.first_gpu + (gpu - host.first_gpu + n) % host.shape.gpus;
  };
  for (int i = 0; i < target.shape.gpus; ++i) {
    for (int j = 0; j < source.shape.gpus; ++j) {
      const Crossing pair{nth_from(source, from, j), nth_from(target, to, i)};
      if (connected(pair.exit, pair.entry)) return pair;
    }
  }
  return std::nullopt;
}

void Router::route(NodeIndex from, NodeIndex to, std::uint64_t connection, std::vector<LinkIndex>& path) {
  const std::vector<Link>& links = data_->topology.links();
  const bool hashed = data_->topology.rules.routing == Routing::ecmp;
  const std::uint64_t digits = hashed ? mix(mix(connection, from), to) : data_->ordinal[to];
  const LinkIndex first = data_->stub_link[from];
  const LinkIndex last = data_->stub_link[to];
  if (first != kNone) path.push_back(first);
  data_->walk(data_->vertex_of[first != kNone ? links[first].to : from],
              data_->vertex_of[last != kNone ? links[last].to : to], digits, path);
  if (last != kNone) path.push_back(last ^ 1);
}

}  // namespace echelon
