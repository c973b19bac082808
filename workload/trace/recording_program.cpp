#include "workload/trace/recording_program.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace echelon {
namespace {

using Edge = RankProgram::Edge;
using Kind = RankProgram::Kind;
using Stream = std::tuple<CommunicatorId, Operation, int>;

/// A call that was ready this soon after the one before it ended, as a share of that one's time, was queued.
constexpr double kQueued = 0.05;

Stream stream_of(const Recording::Call& call) { return {call.communicator, call.operation, call.peer}; }
bool sends(const Recording::Call& call) { return call.timing.ready < Timing::kNever; }

double upper_median_of(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

double spread_of(const std::vector<double>& values) {
  const auto [least, most] = std::minmax_element(values.begin(), values.end());
  return *most - *least;
}

/// The times from a call of one stream to the rank's next call, where that is of a given stream.
struct SeenGaps {
  std::vector<double> plain;  ///< With no arrival in between.
  std::vector<double> across_arrivals;
  std::vector<double> since_arrivals;  ///< Of the same gaps, the part after the first arrival.

  /// Time before an arrival may have been spent waiting for it, or computing. It was computing if calls keep
  /// their pace wherever the arrivals fall, as with gathers that are fetched ahead.
  double computation() const {
    if (across_arrivals.size() > 1 && spread_of(across_arrivals) < spread_of(since_arrivals))
      return upper_median_of(across_arrivals);
    return plain.empty() ? upper_median_of(since_arrivals) : *std::min_element(plain.begin(), plain.end());
  }
};

class Inference {
 public:
  Inference(std::span<const Recording::Call> calls, RankProgram& program)
      : calls_(calls), program_(program), is_queued_(calls.size()), due_(calls.size()), nodes_(calls.size()) {
    find_queued();
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      if (sends(calls_[index])) order_.push_back(index);
    }
    std::stable_sort(order_.begin(), order_.end(),
                     [&](std::size_t a, std::size_t b) { return due_[a] < due_[b]; });
    find_awaited();
    take_receives_in_turn();
    std::sort(arrivals_.begin(), arrivals_.end());
    // A call that the first round places shows the second a gap beside it.
    for (int round = 0; round < 2; ++round) place_queued();
  }

  void add_nodes() {
    for (std::size_t index = 0; index < calls_.size(); ++index) {
      if (!sends(calls_[index])) nodes_[index] = program_.add(Kind::call, 0, {}, index);
    }
    const Gaps gaps = usual_gaps(Between::any);
    for (std::size_t place = 0; place < order_.size(); ++place) {
      const std::size_t index = order_[place];
      if (!is_queued_[index]) compute_until(place, gaps);
      const Edge edge{front_.node, due_[index] - front_.time};
      nodes_[index] = program_.add(Kind::call, 0, {&edge, 1}, index);
    }
  }

 private:
  /// The latest moment of the rank's computation that a call has shown.
  struct Front {
    double time = 0;
    Stream stream;
    std::size_t next_place = 0;
    RankProgram::NodeIndex node = RankProgram::kStart;
  };

  /// The end of a call that computation waits for.
  struct Arrival {
    std::size_t place;  ///< In `order_`, of the first call that needs it.
    double time;
    std::size_t call;

    auto operator<=>(const Arrival&) const = default;
  };

  using Gaps = std::map<std::pair<Stream, Stream>, double>;
  enum class Between { neighbours, any };

  double due_at(std::size_t place) const { return due_[order_[place]]; }
  Front front_at(std::size_t place) const {
    return {due_at(place), stream_of(calls_[order_[place]]), place + 1};
  }

  /// Those first needed after the front, up to and including the place.
  std::span<const Arrival> arrivals_between(const Front& front, std::size_t place) const {
    const auto is_before = [](const Arrival& arrival, std::size_t at) { return arrival.place < at; };
    return {std::lower_bound(arrivals_.begin(), arrivals_.end(), front.next_place, is_before),
            std::lower_bound(arrivals_.begin(), arrivals_.end(), place + 1, is_before)};
  }

  /// When the computation from the front to the place had all that it needs.
  double last_wait(const Front& front, std::size_t place) const {
    double time = front.time;
    for (const Arrival& arrival : arrivals_between(front, place)) time = std::max(time, arrival.time);
    return time;
  }

  /// A queued call's data was ready no later than that of the calls after it.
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
      due_[index] = next = is_queued_[index] ? std::min(ready, next) : ready;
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
      if (!is_awaited || call.timing.end == Timing::kNever) continue;
      const double time = std::max(call.timing.end, due_[index] + 1e-9);
      const auto next = std::partition_point(order_.begin(), order_.end(),
                                             [&](std::size_t other) { return due_[other] < time; });
      arrivals_.push_back({static_cast<std::size_t>(next - order_.begin()), time, index});
    }
  }

  /// Whether the calls at these places fall into equal shares, one for each receive, as a micro-batch's do.
  /// Each share must follow its receive, and leave time for the work that the first one took.
  bool answers(const std::vector<std::size_t>& places, const std::vector<Arrival*>& receives) const {
    constexpr double kLeastOfTheWork = 0.75;
    if (places.size() % receives.size() != 0) return false;
    const std::size_t share = places.size() / receives.size();
    const double work =
        due_at(places[0]) - std::max(receives[0]->time, places[0] > 0 ? due_at(places[0] - 1) : 0);
    for (std::size_t turn = 0; turn < receives.size(); ++turn) {
      const std::size_t place = places[turn * share];
      if (place < receives[turn]->place || order_[place] < receives[turn]->call) return false;
      if (turn > 0 && due_at(place) - due_at(places[(turn - 1) * share]) < kLeastOfTheWork * work)
        return false;
    }
    return true;
  }

  /// A receive that arrives while the one before it is still being answered is not needed until that is over.
  void take_receives_in_turn() {
    std::map<Stream, std::vector<std::size_t>> places_by_stream;
    for (std::size_t place = 0; place < order_.size(); ++place)
      places_by_stream[stream_of(calls_[order_[place]])].push_back(place);
    std::map<Stream, std::vector<Arrival*>> receives_by_stream;
    for (Arrival& arrival : arrivals_) {
      if (calls_[arrival.call].operation == Operation::receive)
        receives_by_stream[stream_of(calls_[arrival.call])].push_back(&arrival);
    }
    for (const auto& [stream, receives] : receives_by_stream) {
      if (receives.size() < 2) continue;
      std::vector<std::size_t> after_previous(receives.size());
      std::vector<std::size_t> first_answer(receives.size(), order_.size());
      for (const auto& [other, places] : places_by_stream) {
        if (!answers(places, receives)) continue;
        const std::size_t share = places.size() / receives.size();
        for (std::size_t turn = 1; turn < receives.size(); ++turn) {
          after_previous[turn] = std::max(after_previous[turn], places[turn * share - 1] + 1);
          first_answer[turn] = std::min(first_answer[turn], places[turn * share]);
        }
      }
      for (std::size_t turn = 1; turn < receives.size(); ++turn) {
        std::size_t& place = receives[turn]->place;
        place = std::max(place, std::min(after_previous[turn], first_answer[turn]));
      }
    }
  }

  Gaps usual_gaps(Between between) const {
    std::map<std::pair<Stream, Stream>, SeenGaps> seen;
    Front previous;
    for (std::size_t place = 0; place < order_.size(); ++place) {
      if (is_queued_[order_[place]]) continue;
      const Front front = std::exchange(previous, front_at(place));
      if (between == Between::neighbours && front.next_place != place) continue;
      const std::span<const Arrival> arrivals = arrivals_between(front, place);
      const auto first = std::find_if(arrivals.begin(), arrivals.end(),
                                      [&](const Arrival& arrival) { return arrival.time > front.time; });
      SeenGaps& gaps = seen[{front.stream, previous.stream}];
      (first == arrivals.end() ? gaps.plain : gaps.across_arrivals).push_back(previous.time - front.time);
      if (first != arrivals.end()) gaps.since_arrivals.push_back(previous.time - first->time);
    }
    Gaps gaps;
    for (const auto& [streams, of_the_pair] : seen) gaps[streams] = of_the_pair.computation();
    return gaps;
  }

  /// A queue hides when a call's data was ready, but like calls that did not queue show how long it takes.
  void place_queued() {
    const Gaps gaps = usual_gaps(Between::neighbours);
    for (std::size_t place = 1; place < order_.size(); ++place) {
      const std::size_t index = order_[place];
      if (!is_queued_[index] || is_queued_[order_[place - 1]]) continue;
      const Front front = front_at(place - 1);
      const auto gap = gaps.find({front.stream, stream_of(calls_[index])});
      if (gap == gaps.end()) continue;
      due_[index] = std::min(due_[index], last_wait(front, place) + gap->second);
      is_queued_[index] = false;
    }
  }

  void compute_until(std::size_t place, const Gaps& gaps) {
    Front next = front_at(place);
    const double after = next.time - last_wait(front_, place);
    const double whole =
        std::max(after, std::min(gaps.at({front_.stream, next.stream}), next.time - front_.time));
    std::vector<Edge> edges = {{front_.node}};
    if (whole > after) edges[0] = {program_.add(Kind::compute, whole - after, edges)};
    for (const Arrival& arrival : arrivals_between(front_, place))
      edges.push_back({nodes_[arrival.call], std::min(next.time - arrival.time, whole) - after});
    next.node = program_.add(Kind::compute, after, edges);
    front_ = next;
  }

  std::span<const Recording::Call> calls_;
  RankProgram& program_;
  std::vector<bool> is_queued_;
  std::vector<double> due_;         // When each call's data is taken to have been ready.
  std::vector<std::size_t> order_;  // The calls that send, by that time.
  std::vector<RankProgram::NodeIndex> nodes_;
  std::vector<Arrival> arrivals_;
  Front front_;
};

}  // namespace

void add_recorded_nodes(std::span<const Recording::Call> calls, RankProgram& program) {
  program.names = {"compute"};
  Inference(calls, program).add_nodes();
}

}  // namespace echelon
