#include "sim/trace/recording_program.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

namespace echelon::sim {
namespace {

using Edge = RankProgram::Edge;
using Kind = RankProgram::Kind;
using Stream = std::tuple<CommunicatorId, Operation, int>;

/// A call that was ready this soon after the one before it ended, as a share of that one's time, was queued.
constexpr double kQueued = 0.05;

Stream stream_of(const Recording::Call& call) { return {call.communicator, call.operation, call.peer}; }
bool sends(const Recording::Call& call) { return call.timing.ready < Timing::kNever; }

class Inference {
 public:
  Inference(std::span<const Recording::Call> calls, RankProgram& program)
      : calls_(calls), program_(program), is_queued_(calls.size()), due_(calls.size()), nodes_(calls.size()) {
    find_queued();
    find_awaited();
  }

  void add_nodes() {
    std::vector<std::size_t> order;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      if (sends(calls_[index])) order.push_back(index);
      if (!sends(calls_[index])) nodes_[index] = program_.add(Kind::call, 0, {}, index);
    }
    std::stable_sort(order.begin(), order.end(),
                     [&](std::size_t a, std::size_t b) { return due_[a] < due_[b]; });
    find_usual_gaps(order);
    for (const std::size_t index : order) {
      if (!is_queued_[index]) compute_until(index);
      const Edge edge{front_.node, due_[index] - front_.time};
      nodes_[index] = program_.add(Kind::call, 0, {&edge, 1}, index);
    }
  }

 private:
  /// The latest moment of the rank's computation that a call has shown.
  struct Front {
    double time = 0;
    Stream stream;
    RankProgram::NodeIndex node = RankProgram::kStart;
  };

  /// A queued call's data was ready no later than that of the next call which was not.
  void find_queued() {
    std::map<std::pair<CommunicatorId, int>, Timing> previous;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const Recording::Call& call = calls_[index];
      if (!sends(call)) continue;
      const auto [before, is_first] = previous.try_emplace({call.communicator, call.peer}, call.timing);
      const auto [ready, end] = std::exchange(before->second, call.timing);
      is_queued_[index] = !is_first && call.timing.ready - end < kQueued * (end - ready);
    }
    double next = Timing::kNever;
    for (std::size_t index = calls_.size(); index-- > 0;) {
      if (!sends(calls_[index])) continue;
      const double ready = std::max(calls_[index].timing.ready, 0.0);
      due_[index] = is_queued_[index] ? std::min(ready, next) : next = ready;
    }
    // Calls on one stream keep their order.
    std::map<std::pair<CommunicatorId, int>, double> latest;
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      double& time = latest[{calls_[index].communicator, calls_[index].peer}];
      if (sends(calls_[index])) due_[index] = time = std::max(time, due_[index]);
    }
  }

  /// Computation waits for receives and gathers. It waits for a reduction only if it never ran beside one of
  /// that stream, or if the communicator goes on to something else, as after the optimizer.
  void find_awaited() {
    std::set<Stream> overlapped;
    std::vector<bool> ends_a_series(calls_.size());
    std::map<CommunicatorId, Operation> next_operation;
    double next_ready = Timing::kNever;
    for (std::size_t index = calls_.size(); index-- > 0;) {
      const Recording::Call& call = calls_[index];
      if (next_ready < call.timing.end) overlapped.insert(stream_of(call));
      if (sends(call)) next_ready = std::min(next_ready, due_[index]);
      const auto next = next_operation.try_emplace(call.communicator, call.operation).first;
      ends_a_series[index] = std::exchange(next->second, call.operation) != call.operation;
    }
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      const Recording::Call& call = calls_[index];
      const bool is_bulk = infer_role(call.operation, call.size) == Role::bulk;
      const bool is_awaited = call.operation != Operation::send &&
                              (!is_bulk || !overlapped.contains(stream_of(call)) || ends_a_series[index]);
      if (is_awaited && call.timing.end < Timing::kNever)
        arrivals_.emplace_back(std::max(call.timing.end, due_[index] + 1e-9), index);
    }
    std::sort(arrivals_.begin(), arrivals_.end());
  }

  /// Time before an arrival may have been spent waiting for it, or computing. So each pair of streams gets
  /// the least gap that it shows with no arrival, or else its usual time since the first arrival.
  void find_usual_gaps(const std::vector<std::size_t>& order) {
    std::map<std::pair<Stream, Stream>, std::array<std::vector<double>, 2>> gaps;
    Front previous;
    for (const std::size_t index : order) {
      if (is_queued_[index]) continue;
      const auto arrival =
          std::upper_bound(arrivals_.begin(), arrivals_.end(), std::pair(previous.time, SIZE_MAX));
      const bool has_arrival = arrival != arrivals_.end() && arrival->first <= due_[index];
      gaps[{previous.stream, stream_of(calls_[index])}]
          .at(has_arrival ? 1 : 0)
          .push_back(due_[index] - (has_arrival ? arrival->first : previous.time));
      previous = {due_[index], stream_of(calls_[index])};
    }
    for (auto& [streams, both] : gaps) {
      auto& [plain, since_arrival] = both;
      std::sort(since_arrival.begin(), since_arrival.end());
      usual_gaps_[streams] = plain.empty() ? since_arrival[since_arrival.size() / 2]
                                           : *std::min_element(plain.begin(), plain.end());
    }
  }

  void compute_until(std::size_t index) {
    const double time = due_[index];
    const std::size_t first = next_arrival_;
    while (next_arrival_ < arrivals_.size() && arrivals_[next_arrival_].first <= time) ++next_arrival_;
    const double after =
        time - std::max(front_.time, first < next_arrival_ ? arrivals_[next_arrival_ - 1].first : 0);
    const double whole = std::max(
        after, std::min(usual_gaps_.at({front_.stream, stream_of(calls_[index])}), time - front_.time));
    std::vector<Edge> edges = {{front_.node}};
    if (whole > after) edges[0] = {program_.add(Kind::compute, whole - after, edges)};
    for (std::size_t at = first; at < next_arrival_; ++at)
      edges.push_back({nodes_[arrivals_[at].second], std::min(time - arrivals_[at].first, whole) - after});
    front_ = {time, stream_of(calls_[index]), program_.add(Kind::compute, after, edges)};
  }

  std::span<const Recording::Call> calls_;
  RankProgram& program_;
  std::vector<bool> is_queued_;
  std::vector<double> due_;  // When each call's data is taken to have been ready.
  std::vector<RankProgram::NodeIndex> nodes_;
  std::vector<std::pair<double, std::size_t>> arrivals_;
  std::size_t next_arrival_ = 0;
  std::map<std::pair<Stream, Stream>, double> usual_gaps_;
  Front front_;
};

}  // namespace

void add_recorded_nodes(std::span<const Recording::Call> calls, RankProgram& program) {
  program.names = {"compute"};
  Inference(calls, program).add_nodes();
}

}  // namespace echelon::sim
