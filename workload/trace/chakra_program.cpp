#include "workload/trace/chakra_program.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/input_error.h"
#include "base/text.h"
#include "workload/job/task.h"
#include "workload/trace/alltoall_splits.h"
#include "workload/trace/chakra_order.h"

namespace echelon {
namespace {

using Type = ChakraNode::Type;
using Kind = RankProgram::Kind;
using NodeIndex = RankProgram::NodeIndex;

/// For nodes with no duration: half of an A100's peak in 16 bits, and three quarters of its memory's.
constexpr double kOperationsPerSecond = 156e12;
constexpr double kMemoryBytesPerSecond = 1.5e12;
constexpr int kBytesPerElement = 2;

constexpr std::array kCollectives{CallKind::allreduce, CallKind::reduce,        CallKind::allgather,
                                  CallKind::gather,    CallKind::scatter,       CallKind::broadcast,
                                  CallKind::alltoall,  CallKind::reducescatter, CallKind::reducescatter,
                                  CallKind::barrier};

class Converter {
 public:
  Converter(const ChakraFile& trace, const ChakraContext& context, Notes& notes)
      : trace_(trace), context_(context), notes_(notes), listed_(read_group_list(trace.group_list)) {
    program_.file = context.file;
    program_.rank = context.rank;
    program_.recorded = std::any_of(trace.nodes.begin(), trace.nodes.end(), [](const ChakraNode& node) {
      return node.thread != 0 || node.stream != 0;
    });
    if (trace.schema == "symbolic_tensor_network") {
      program_.bytes_per_unit = kBytesPerElement;
      notes.say(fmt::format("STAGE counts sizes in elements, which are replayed at {} bytes each.",
                            kBytesPerElement));
    }
  }

  RankProgram convert() && {
    const ChakraOrder order(trace_, program_.recorded, context_.file, notes_);
    std::vector<std::uint32_t> call_of(trace_.exchanges.size());
    for (std::uint32_t turn = 0; turn < trace_.nodes.size(); ++turn) {
      const std::uint32_t index = program_.recorded ? order.nodes()[turn] : turn;
      const ChakraNode& node = trace_.nodes[index];
      if (!is_call(node)) continue;
      call_of[node.exchange] = program_.calls.size();
      Call& call = program_.calls.emplace_back(call_for(node));
      if (call.kind == CallKind::alltoall) call.splits = splits_for(index, order);
    }
    notes_.count("Host operators typed as communication but with no size, taken as host time",
                 trace_.exchanges.size() - program_.calls.size());

    program_.nodes.reserve(trace_.nodes.size());
    std::vector<NodeIndex> placed(trace_.nodes.size());
    std::vector<std::string_view> labels;
    std::vector<RankProgram::Edge> after;
    double length = 0;
    for (const std::uint32_t index : order.nodes()) {
      const ChakraNode& node = trace_.nodes[index];
      const Kind kind = kind_of(node);
      after.clear();
      for (const std::uint32_t dependency : order.dependencies(index)) after.push_back({placed[dependency]});
      if (program_.recorded) keep_stream_order(node, kind, after);
      const double duration = kind == Kind::call ? 0 : duration_of(node);
      length += duration;
      placed[index] =
          program_.add(kind, duration, after, kind == Kind::call ? call_of[node.exchange] : labels.size());
      if (kind == Kind::compute) labels.push_back(node.name);
    }
    report_inferences();
    program_.compact(length, labels);
    return std::move(program_);
  }

 private:
  [[noreturn]] void fail(const ChakraNode& node, const std::string& cause) const {
    throw InputError({context_.file}, fmt::format("node {} (id {}) {}", quote(node.name), node.id, cause));
  }

  bool is_call(const ChakraNode& node) const {
    return node.type >= Type::send && (!node.on_host || trace_.exchanges[node.exchange].size);
  }

  Kind kind_of(const ChakraNode& node) const {
    if (is_call(node)) return Kind::call;
    return node.type == Type::compute && !(node.on_host && program_.recorded) ? Kind::compute : Kind::wait;
  }

  double duration_of(const ChakraNode& node) {
    if (node.duration > 0 || program_.recorded || node.operations + node.memory_traffic == 0)
      return node.duration;
    ++estimated_;
    return std::max(
        static_cast<double>(node.operations) / kOperationsPerSecond,
        static_cast<double>(node.memory_traffic) * program_.bytes_per_unit / kMemoryBytesPerSecond);
  }

  /// The converters leave this order out. PyTorch also makes a collective wait for the work before it.
  void keep_stream_order(const ChakraNode& node, Kind kind, std::vector<RankProgram::Edge>& after) {
    const auto index = static_cast<NodeIndex>(program_.nodes.size());
    const std::int64_t stream = node.on_host ? INT64_MIN : node.stream != 0 ? node.stream : node.thread;
    const auto [latest, is_first] = latest_on_stream_.try_emplace(stream, index);
    if (!is_first) after.push_back({std::exchange(latest->second, index)});
    if (kind == Kind::call && !node.on_host) after.push_back({latest_computation_});
    if (kind == Kind::compute) latest_computation_ = index;
  }

  void report_inferences() {
    notes_.count(fmt::format("Nodes with no duration, timed at {:.0f} TFLOP/s and {} TB/s of memory",
                             kOperationsPerSecond / 1e12, kMemoryBytesPerSecond / 1e12),
                 estimated_);
    if (!program_.recorded) return;
    notes_.say(
        "Each stream runs in the order of its ids, and a collective follows the computation launched before "
        "it.");
  }

  Call call_for(const ChakraNode& node) {
    const ChakraExchange& exchange = trace_.exchanges[node.exchange];
    Call call{
        .size = exchange.size, .group = group_for(node), .tag = exchange.tag, .recorded = node.duration};
    call.label = fmt::format("{} (id {})", quote(node.name), node.id);
    if (node.type != Type::collective) {
      call.kind = node.type == Type::send ? CallKind::send : CallKind::recv;
      if (exchange.peer.value_or(0) >= kMostRanks)
        fail(node, fmt::format("names the rank {}", *exchange.peer));
      call.peer = static_cast<int>(std::max<std::int64_t>(exchange.peer.value_or(-1), -1));
    } else if (static_cast<std::uint64_t>(exchange.collective.value_or(-1)) < kCollectives.size()) {
      call.kind = kCollectives.at(*exchange.collective);
    } else if (!program_.recorded) {
      fail(node, "is a collective with no 'comm_type' from 0 to 9");
    }
    if (!call.size && !program_.recorded && call.kind != CallKind::barrier && call.kind != CallKind::recv)
      fail(node, "has no 'comm_size'");
    return call;
  }

  /// A converted node's control edge leads to its caller: from a kernel to an annotation, and on to the
  /// operator that has the splits.
  std::shared_ptr<const Splits> splits_for(std::uint32_t index, const ChakraOrder& order) const {
    constexpr int kMostCallers = 2;
    for (int callers = 0; callers <= kMostCallers; ++callers) {
      const ChakraNode& node = trace_.nodes[index];
      if (const auto found = trace_.splits.find(node.id); found != trace_.splits.end())
        return std::make_shared<const Splits>(
            Splits{SplitList::from(found->second.first), SplitList::from(found->second.second)});
      const std::uint32_t first = index > 0 ? trace_.nodes[index - 1].end_of_control : 0;
      const auto caller =
          first < node.end_of_control ? order.find(trace_.control_dependencies[first]) : std::nullopt;
      if (!caller || !trace_.nodes[*caller].on_host) break;
      index = *caller;
    }
    return nullptr;
  }

  std::uint32_t group_for(const ChakraNode& node) {
    const ChakraExchange& exchange = trace_.exchanges[node.exchange];
    const std::vector<bool>& involved = exchange.dimensions;
    const bool by_dimensions =
        exchange.group.empty() && std::find(involved.begin(), involved.end(), false) != involved.end();
    std::string name = plain_group_name(exchange.group);
    for (std::size_t i = 0; by_dimensions && i < involved.size(); ++i)
      name += involved[i] ? fmt::format("dim{}", i) : "";
    if (by_dimensions && name.empty()) name = "no dim";
    const auto [entry, is_new] = group_numbers_.try_emplace(name, program_.groups.size());
    if (!is_new) return entry->second;

    Group& group = program_.groups.emplace_back(Group{name});
    const GroupTable& table = context_.groups.contains(name) ? context_.groups : listed_;
    if (by_dimensions) {
      group.ranks = ranks_along(involved, node);
    } else if (const auto found = table.find(name); found != table.end()) {
      group.ranks = found->second;
    } else if (!name.empty()) {
      group.unlisted = true;
    }
    return entry->second;
  }

  std::vector<int> ranks_along(const std::vector<bool>& involved, const ChakraNode& node) const {
    if (context_.dimensions.empty())
      fail(node,
           "names its group by 'involved_dim', which needs an ASTRA-sim network; give one with --topology");
    std::vector<int> ranks = {context_.rank};
    int stride = 1;
    for (std::size_t i = 0; i < context_.dimensions.size(); stride *= context_.dimensions[i++]) {
      if (i >= involved.size() || !involved[i]) continue;
      const int size = context_.dimensions[i];
      const int own = context_.rank / stride % size;
      const std::size_t before = ranks.size();
      for (int place = 0; place < size; ++place) {
        for (std::size_t at = 0; place != own && at < before; ++at)
          ranks.push_back(ranks[at] + (place - own) * stride);
      }
    }
    return ranks;
  }

  const ChakraFile& trace_;
  const ChakraContext& context_;
  Notes& notes_;
  GroupTable listed_;
  RankProgram program_;
  std::map<std::string, std::uint32_t> group_numbers_;
  std::map<std::int64_t, NodeIndex> latest_on_stream_;  // The host's threads count as one stream.
  NodeIndex latest_computation_ = RankProgram::kStart;
  std::size_t estimated_ = 0;
};

}  // namespace

RankProgram chakra_program(const ChakraFile& trace, const ChakraContext& context, Notes& notes) {
  return Converter(trace, context, notes).convert();
}

}  // namespace echelon
