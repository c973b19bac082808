#include "workload/trace/rank_program.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "base/text.h"

namespace echelon {
namespace {

using Edge = RankProgram::Edge;
using Kind = RankProgram::Kind;
using Node = RankProgram::Node;
using NodeIndex = RankProgram::NodeIndex;
constexpr NodeIndex kStart = RankProgram::kStart;

/// Leaves the longest edge from each node, in the order of the nodes.
void drop_repeats(std::vector<Edge>& edges) {
  std::sort(edges.begin(), edges.end(),
            [](const Edge& a, const Edge& b) { return std::tie(a.from, b.lag) < std::tie(b.from, a.lag); });
  edges.erase(
      std::unique(edges.begin(), edges.end(), [](const Edge& a, const Edge& b) { return a.from == b.from; }),
      edges.end());
  if (!edges.empty() && edges.back().from == kStart && edges.back().lag == 0) edges.pop_back();
}

std::vector<std::uint32_t> count_successors(const RankProgram& program) {
  std::vector<std::uint32_t> successors(program.nodes.size());
  for (const Edge& edge : program.edges) {
    if (edge.from != kStart) ++successors[edge.from];
  }
  return successors;
}

/// Rebuilds a program's graph. `place(node, index, edges, rebuilt)` gets each node with its edges already in
/// the new numbering, and returns the edge that stands for it from then on.
template <typename Placer>
void rebuild(RankProgram& program, Placer place) {
  RankProgram rebuilt;
  rebuilt.nodes.reserve(program.nodes.size());
  rebuilt.edges.reserve(program.edges.size());
  std::vector<Edge> stands_for(program.nodes.size());
  std::vector<Edge> edges;
  for (NodeIndex index = 0; index < program.nodes.size(); ++index) {
    edges.clear();
    for (const auto [from, lag] : program.edges_of(program.nodes[index]))
      edges.push_back(from == kStart ? Edge{kStart, lag}
                                     : Edge{stands_for[from].from, stands_for[from].lag + lag});
    drop_repeats(edges);
    stands_for[index] = place(program.nodes[index], index, edges, rebuilt);
  }
  for (RankProgram::Step& step : program.steps) {
    step.begin = stands_for[step.begin].from;
    step.end = stands_for[step.end].from;
  }
  program.nodes = std::move(rebuilt.nodes);
  program.edges = std::move(rebuilt.edges);
}

void fold_waits(RankProgram& program) {
  const std::vector<std::uint32_t> successors = count_successors(program);
  rebuild(program, [&](const Node& node, NodeIndex index, std::span<const Edge> edges, RankProgram& rebuilt) {
    if (node.kind != Kind::wait || edges.size() > 1 || successors[index] == 0)
      return Edge{rebuilt.add(node.kind, node.duration, edges, node.detail)};
    const Edge only = edges.empty() ? Edge{} : edges[0];
    return Edge{only.from, only.lag + node.duration};
  });
}

/// Joins a computation to the run before it, if nothing else waits for that run and the computation waits
/// for nothing that the run does not. Its own lags are then moved to the run's start.
class RunJoiner {
 public:
  RunJoiner(const RankProgram& program, double tolerance)
      : successors_(count_successors(program)), tolerance_(tolerance) {}

  Edge operator()(const Node& node, NodeIndex index, std::span<const Edge> edges, RankProgram& rebuilt) {
    const bool open = node.kind == Kind::compute && successors_[index] == 1;
    const auto latest =
        std::find_if(edges.rbegin(), edges.rend(), [](Edge edge) { return edge.from != kStart; });
    if (node.kind == Kind::compute && latest != edges.rend() && join(node, *latest, edges, rebuilt)) {
      runs_[latest->from].open = open;
      return {latest->from};
    }
    runs_.push_back({open});
    return {rebuilt.add(node.kind, node.duration, edges, node.detail)};
  }

 private:
  struct Run {
    bool open;
    double moved = 0;
  };

  bool join(const Node& node, Edge link, std::span<const Edge> edges, RankProgram& rebuilt) {
    if (!runs_[link.from].open) return false;
    Node& run = rebuilt.nodes[link.from];
    const std::span<Edge> own(rebuilt.edges.data() + run.first_edge, run.edge_count);
    const auto edge_from = [&](NodeIndex from) {
      return std::lower_bound(own.begin(), own.end(), from,
                              [](Edge edge, NodeIndex at) { return edge.from < at; });
    };
    const double length = run.lead + run.duration + link.lag;
    double growth = 0;
    for (const Edge& edge : edges) {
      if (edge.from == link.from || (edge.from == kStart && edge.lag <= length)) continue;
      const auto same = edge_from(edge.from);
      if (same == own.end() || same->from != edge.from) return false;
      growth = std::max(growth, edge.lag - length - same->lag);
    }
    const double moved = runs_[link.from].moved + growth + link.lag;
    if (moved > tolerance_) return false;
    for (const Edge& edge : edges) {
      const auto same = edge_from(edge.from);
      if (same != own.end() && same->from == edge.from) same->lag = std::max(same->lag, edge.lag - length);
    }
    runs_[link.from].moved = moved;
    run.lead += link.lag;
    run.duration += node.duration;
    return true;
  }

  std::vector<std::uint32_t> successors_;
  double tolerance_;
  std::vector<Run> runs_;  // By new node.
};

}  // namespace

std::string name_of(CallKind kind) {
  constexpr std::array kNames{"send",      "recv",   "allreduce", "allgather", "reducescatter", "alltoall",
                              "broadcast", "reduce", "gather",    "scatter",   "barrier",       "unknown"};
  return kNames.at(static_cast<std::size_t>(kind));
}

CallKind call_kind_in(std::string_view name) {
  constexpr std::pair<std::string_view, CallKind> kKinds[] = {{"allreduce", CallKind::allreduce},
                                                              {"allgather", CallKind::allgather},
                                                              {"reducescatter", CallKind::reducescatter},
                                                              {"alltoall", CallKind::alltoall},
                                                              {"broadcast", CallKind::broadcast},
                                                              {"barrier", CallKind::barrier},
                                                              {"sendrecv", CallKind::unknown},
                                                              {"send", CallKind::send},
                                                              {"recv", CallKind::recv},
                                                              {"reduce", CallKind::reduce},
                                                              {"gather", CallKind::gather},
                                                              {"scatter", CallKind::scatter}};
  std::string plain = lowercase(name.substr(0, name.find('(')));
  std::erase(plain, '_');
  for (const auto& [word, kind] : kKinds) {
    if (plain.find(word) != std::string::npos) return kind;
  }
  return CallKind::unknown;
}

NodeIndex RankProgram::add(Kind kind, double duration, std::span<const Edge> after, std::uint32_t detail) {
  nodes.push_back({kind, detail, static_cast<std::uint32_t>(edges.size()),
                   static_cast<std::uint32_t>(after.size()), duration});
  edges.insert(edges.end(), after.begin(), after.end());
  return static_cast<NodeIndex>(nodes.size() - 1);
}

void RankProgram::compact(double length, std::span<const std::string_view> labels) {
  constexpr double kMostMoved = 0.01;
  constexpr std::size_t kLongestName = 60;  // Kernels' names run to kilobytes.
  fold_waits(*this);
  rebuild(*this, RunJoiner(*this, kMostMoved * length));
  nodes.shrink_to_fit();
  edges.shrink_to_fit();
  for (Node& node : nodes) {
    if (node.kind != Kind::compute) continue;
    names.emplace_back(labels[node.detail].substr(0, kLongestName));
    node.detail = names.size() - 1;
  }
}

}  // namespace echelon
