#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace echelon {

enum class CallKind : std::uint8_t {
  send,
  recv,
  allreduce,
  allgather,
  reducescatter,
  alltoall,
  broadcast,
  reduce,
  gather,
  scatter,
  barrier,
  unknown
};

std::string name_of(CallKind kind);
/// From any of its spellings: "_all_gather_base", "allgather_into_tensor_coalesced", "AllGather".
CallKind call_kind_in(std::string_view name);
constexpr bool is_pairwise(CallKind kind) { return kind == CallKind::send || kind == CallKind::recv; }

/// A process group, as one rank's trace knows it.
struct Group {
  std::string name;        ///< Empty if the trace gives none.
  std::vector<int> ranks;  ///< Empty: every rank, or if `unlisted`, those whose traces use the name.
  bool unlisted = false;
  int size = 0;  ///< Of an unlisted group, where the trace says.
};

struct Splits;

/// One rank's part in a communication. Times are in seconds.
struct Call {
  CallKind kind = CallKind::unknown;
  std::optional<std::uint64_t> size;  ///< The rank's input, as the trace gives it.
  std::uint32_t group = 0;
  int peer = -1;
  std::int64_t tag = 0;
  double recorded = 0;                   ///< How long it took, with the wait for its peers.
  double recorded_end = 0;               ///< From the program's origin, if it has one.
  std::string label;                     ///< How the user finds it in the trace, where it has a name.
  std::shared_ptr<const Splits> splits;  ///< Of an all-to-all.
};

/// What one rank does, as a graph whose nodes come after those they wait for. Times are in seconds.
struct RankProgram {
  using NodeIndex = std::uint32_t;
  static constexpr NodeIndex kStart = UINT32_MAX;

  enum class Kind : std::uint8_t {
    compute,
    wait,
    call,
    mark  ///< A moment that a step names.
  };

  /// The node starts no sooner than `lag` after `from` has ended.
  struct Edge {
    NodeIndex from = kStart;
    double lag = 0;
  };

  struct Node {
    Kind kind;
    std::uint32_t detail;  ///< Indexes `calls` for a call, and `names` for a computation.
    std::uint32_t first_edge;
    std::uint32_t edge_count;
    double duration;
    double lead = 0;  ///< A further wait, once its edges allow it to start.
  };

  struct Step {
    std::string name;
    NodeIndex begin;
    NodeIndex end;
    double recorded;
  };

  NodeIndex add(Kind kind, double duration, std::span<const Edge> after, std::uint32_t detail = 0);
  std::span<const Edge> edges_of(const Node& node) const {
    return {edges.data() + node.first_edge, node.edge_count};
  }

  /// Folds waits into edges and joins runs of computation. Every call starts when it did before, however
  /// long calls take. Computation may move later within a run, by up to 1% of `length`.
  /// Until then a computation's `detail` indexes `labels`.
  void compact(double length, std::span<const std::string_view> labels);

  std::string file;
  int rank = 0;
  /// It comes from a real run, so its streams order its work and its calls have times to fall back on.
  bool recorded = false;
  std::optional<double> origin;      ///< Its start on its host's clock.
  std::optional<double> exposed;     ///< In a profile: how long its GPU communicated and did nothing else.
  int bytes_per_unit = 1;            ///< Of the calls' sizes.
  bool gives_whole_buffers = false;  ///< Even for an all-gather, whose input is one share.
  std::vector<Node> nodes;
  std::vector<Edge> edges;
  std::vector<std::string> names;
  std::vector<Call> calls;  ///< In the order in which they match other ranks'.
  std::vector<Group> groups;
  std::vector<Step> steps;
};

}  // namespace echelon
