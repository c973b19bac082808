#include "scheduler/topology/topology.h"

#include <algorithm>
#include <boost/graph/adjacency_list.hpp>
#include <boost/graph/breadth_first_search.hpp>
#include <limits>
#include <unordered_map>

namespace echelon {
namespace {

struct LinkRef {
  std::uint32_t index;
};
using Graph = boost::adjacency_list<boost::vecS, boost::vecS, boost::directedS, boost::no_property, LinkRef>;

/// For each node, the link by which a search from one root first reached it.
using ArrivalLinks = std::vector<std::uint32_t>;
constexpr std::uint32_t kUnreached = std::numeric_limits<std::uint32_t>::max();

struct ArrivalRecorder : boost::default_bfs_visitor {
  ArrivalLinks& arrivals;
  void tree_edge(Graph::edge_descriptor edge, const Graph& graph) {
    arrivals[boost::target(edge, graph)] = graph[edge].index;
  }
};

}  // namespace

struct Topology::Data {
  Graph graph;
  std::vector<std::string> names;
  std::unordered_map<std::string, NodeIndex> by_name;
  std::vector<NodeIndex> hosts;
  std::vector<Link> links;
  std::unordered_map<NodeIndex, ArrivalLinks> searches;

  const ArrivalLinks& search_from(NodeIndex root) {
    constexpr std::size_t kMostCachedEntries = std::size_t{1} << 26;
    if (searches.size() * names.size() > kMostCachedEntries) searches.clear();
    const auto [entry, is_new] = searches.try_emplace(root, names.size(), kUnreached);
    if (is_new) boost::breadth_first_search(graph, root, boost::visitor(ArrivalRecorder{{}, entry->second}));
    return entry->second;
  }
};

Topology::Topology() : data_(std::make_unique<Data>()) {}
Topology::Topology(Topology&&) noexcept = default;
Topology& Topology::operator=(Topology&&) noexcept = default;
Topology::~Topology() = default;

Topology Topology::star(int hosts, BitRate rate) {
  Topology star;
  const NodeIndex centre = star.add_switch("switch");
  for (int host = 0; host < hosts; ++host) {
    star.connect(star.add_host("h" + std::to_string(host)), centre, rate, Seconds{0});
  }
  return star;
}

NodeIndex Topology::add_host(const std::string& name) { return data_->hosts.emplace_back(add_switch(name)); }

NodeIndex Topology::add_switch(const std::string& name) {
  data_->searches.clear();
  data_->names.push_back(name);
  return data_->by_name[name] = boost::add_vertex(data_->graph);
}

void Topology::connect(NodeIndex one, NodeIndex other, BitRate rate, Seconds latency) {
  data_->searches.clear();
  for (const auto& [from, to] : {std::pair{one, other}, std::pair{other, one}}) {
    boost::add_edge(from, to, {static_cast<std::uint32_t>(data_->links.size())}, data_->graph);
    data_->links.push_back({from, to, rate, latency});
  }
}

std::optional<NodeIndex> Topology::find(const std::string& name) const {
  const auto found = data_->by_name.find(name);
  if (found == data_->by_name.end()) return std::nullopt;
  return found->second;
}

const std::vector<std::string>& Topology::names() const { return data_->names; }
const std::vector<NodeIndex>& Topology::hosts() const { return data_->hosts; }
const std::vector<Link>& Topology::links() const { return data_->links; }

std::optional<std::vector<std::size_t>> Topology::route(NodeIndex from, NodeIndex to) const {
  std::vector<std::size_t> path;
  if (from == to) return path;
  // Hosts with a single link share their switch's search.
  if (boost::out_degree(from, data_->graph) == 1) {
    path.push_back(data_->graph[*boost::out_edges(from, data_->graph).first].index);
    from = data_->links[path.back()].to;
  }
  const auto uplinks = static_cast<std::ptrdiff_t>(path.size());
  const ArrivalLinks& arrivals = data_->search_from(from);
  for (NodeIndex node = to; node != from; node = data_->links[path.back()].from) {
    if (arrivals[node] == kUnreached) return std::nullopt;
    path.push_back(arrivals[node]);
  }
  std::reverse(path.begin() + uplinks, path.end());
  return path;
}

}  // namespace echelon
