#include "workload/topology/router.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>
#include <boost/graph/breadth_first_search.hpp>
#include <boost/graph/compressed_sparse_row_graph.hpp>
#include <boost/pending/disjoint_sets.hpp>
#include <boost/range/iterator_range.hpp>
#include <limits>
#include <map>
#include <numeric>
#include <utility>

#include "base/hash.h"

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

/// Searches run on the core: the network without its stubs, which are the NICs that pass nothing on.
struct Router::Data {
  const Topology& topology;
  std::vector<NodeIndex> component;
  std::vector<boost::container::small_vector<LinkIndex, 2>>
      ways_out;  // A stub's links; in the core, just kNone.
  std::vector<Vertex> vertex_of;
  std::vector<std::uint32_t> ordinal;  // Counts the stubs of one switch in a row.
  Graph core;
  std::vector<Vertex> twin;  // The first vertex with the same neighbours. Twins share a search.
  std::vector<std::vector<std::uint32_t>> distances_to;
  std::size_t cached = 0;
  std::vector<Graph::edge_descriptor> choices;
  std::vector<std::pair<LinkIndex, LinkIndex>> passages;
  bool has_chosen = false;
  std::map<std::pair<Vertex, Vertex>, std::vector<Share>> sprays;
  std::vector<Share> sprayed;

  /// Where a way out of a node leads into the core.
  NodeIndex door(NodeIndex node, LinkIndex way) const {
    return way == kNone ? node : topology.links()[way].to;
  }

  void find_stubs() {
    const std::size_t nodes = topology.names().size();
    const std::vector<Link>& links = topology.links();
    ways_out.resize(nodes);
    for (LinkIndex index = 0; index < links.size(); ++index) {
      if (!links[index].inside_host) ways_out[links[index].from].push_back(index);
    }
    std::vector<const Host*> host_at(nodes);
    for (const Host& host : topology.hosts())
      std::fill_n(host_at.begin() + host.first_nic, host.shape.nics, &host);

    std::vector<NodeIndex> stubs;
    Vertex vertices = 0;
    vertex_of.assign(nodes, kNone);
    for (NodeIndex node = 0; node < nodes; ++node) {
      const auto& ways = ways_out[node];
      const bool to_switches =
          std::none_of(ways.begin(), ways.end(), [&](LinkIndex way) { return host_at[links[way].to]; });
      if (ways.empty()) continue;
      if (host_at[node] != nullptr && to_switches && (ways.size() == 1 || !host_at[node]->shape.forwards)) {
        stubs.push_back(node);
      } else {
        vertex_of[node] = vertices++;
        ways_out[node] = {kNone};
      }
    }
    distances_to.resize(vertices);
    std::stable_sort(stubs.begin(), stubs.end(), [&](NodeIndex a, NodeIndex b) {
      return door(a, ways_out[a][0]) < door(b, ways_out[b][0]);
    });
    ordinal.resize(nodes);
    std::iota(ordinal.begin(), ordinal.end(), 0);
    for (std::uint32_t i = 0; i < stubs.size(); ++i) ordinal[stubs[i]] = i;
  }

  void find_components() {
    const std::size_t nodes = topology.names().size();
    std::vector<NodeIndex> ranks(nodes);
    std::vector<NodeIndex> parents(nodes);
    boost::disjoint_sets sets(
        boost::make_iterator_property_map(ranks.begin(), boost::identity_property_map()),
        boost::make_iterator_property_map(parents.begin(), boost::identity_property_map()));
    for (NodeIndex node = 0; node < nodes; ++node) sets.make_set(node);
    for (const Link& link : topology.links()) {
      if (vertex_of[link.from] != kNone && vertex_of[link.to] != kNone) sets.union_set(link.from, link.to);
    }
    for (NodeIndex node = 0; node < nodes; ++node) component.push_back(sets.find_set(node));
  }

  /// Calls `visit(first, last)` for each pair of ways out whose doors the core connects.
  template <typename Visitor>
  void for_each_passage(NodeIndex from, NodeIndex to, Visitor visit) const {
    for (const LinkIndex first : ways_out[from]) {
      for (const LinkIndex last : ways_out[to]) {
        if (component[door(from, first)] == component[door(to, last)]) visit(first, last);
      }
    }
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

  std::uint32_t hops(Vertex from, Vertex to) {
    if (from == to) return 0;
    // The search began at a twin of `to`, which is two hops from it.
    return from == twin[to] ? 2 : search_from(twin[to])[from];
  }

  Vertex vertex_at(NodeIndex node, LinkIndex way) const { return vertex_of[door(node, way)]; }

  void find_shortest_passages(NodeIndex from, NodeIndex to) {
    std::uint32_t fewest = kNone;
    passages.clear();
    for_each_passage(from, to, [&](LinkIndex first, LinkIndex last) {
      const std::uint32_t count = hops(vertex_at(from, first), vertex_at(to, last));
      if (count < fewest) passages.clear();
      fewest = std::min(fewest, count);
      if (count == fewest) passages.emplace_back(first, last);
    });
  }

  /// The edges that lead nearer, from a vertex that is `left` hops away.
  void find_choices(Vertex from, Vertex to, std::uint32_t left) {
    const std::vector<std::uint32_t>& distances = search_from(twin[to]);
    choices.clear();
    for (const auto edge : boost::make_iterator_range(boost::out_edges(from, core))) {
      const Vertex next = boost::target(edge, core);
      if (left == 1 ? next == to : distances[next] == left - 1) choices.push_back(edge);
    }
  }

  const std::vector<Share>& spray(Vertex from, Vertex to) {
    const auto [entry, is_new] = sprays.try_emplace({from, to});
    std::map<Vertex, float> reached{{from, 1}};
    for (std::uint32_t left = is_new ? hops(from, to) : 0; left > 0; --left) {
      for (const auto& [vertex, share] : std::exchange(reached, {})) {
        find_choices(vertex, to, left);
        for (const auto edge : choices) {
          entry->second.push_back({core[edge].link, share / static_cast<float>(choices.size())});
          reached[boost::target(edge, core)] += entry->second.back().share;
        }
      }
    }
    return entry->second;
  }

  void walk(Vertex from, Vertex to, std::uint64_t digits, std::vector<LinkIndex>& path) {
    for (std::uint32_t left = hops(from, to); left > 0; --left) {
      find_choices(from, to, left);
      has_chosen = has_chosen || choices.size() > 1;
      if (topology.rules.routing == Routing::ecmp) digits = mix(digits, from);
      const auto chosen = choices[digits % choices.size()];
      digits /= choices.size();
      path.push_back(core[chosen].link);
      from = boost::target(chosen, core);
    }
  }
};

Router::Router(const Topology& topology) : data_(new Data{topology}) {
  data_->find_stubs();
  data_->find_components();
  data_->build_core();
}

Router::~Router() = default;

std::optional<Router::Crossing> Router::crossing(GpuIndex from, GpuIndex to) const {
  const Topology& topology = data_->topology;
  const auto connected = [&](GpuIndex a, GpuIndex b) {
    bool found = topology.nic_of(a) == topology.nic_of(b);
    data_->for_each_passage(topology.nic_of(a), topology.nic_of(b),
                            [&](LinkIndex, LinkIndex) { found = true; });
    return found;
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
  Data& data = *data_;
  data.find_shortest_passages(from, to);
  data.has_chosen = data.has_chosen || data.passages.size() > 1;
  const bool hashed = data.topology.rules.routing == Routing::ecmp;
  const std::uint64_t digits = hashed ? mix(mix(connection, from), to) : data.ordinal[to];
  const auto [first, last] = data.passages.at(digits % data.passages.size());
  if (first != kNone) path.push_back(first);
  data.walk(data.vertex_at(from, first), data.vertex_at(to, last), digits / data.passages.size(), path);
  if (last != kNone) path.push_back(last ^ 1);
}

bool Router::has_chosen() const { return data_->has_chosen; }

const std::vector<Router::Share>& Router::spray(NodeIndex from, NodeIndex to) {
  Data& data = *data_;
  data.find_shortest_passages(from, to);
  data.sprayed.clear();
  const float each = 1 / static_cast<float>(data.passages.size());
  for (const auto& [first, last] : data.passages) {
    if (first != kNone) data.sprayed.push_back({first, each});
    for (const auto [link, share] : data.spray(data.vertex_at(from, first), data.vertex_at(to, last)))
      data.sprayed.push_back({link, each * share});
    if (last != kNone) data.sprayed.push_back({last ^ 1, each});
  }
  return data.sprayed;
}

}  // namespace echelon
