#include "workload/trace/kineto_program.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/input_error.h"
#include "workload/trace/kineto_waits.h"
#include "workload/trace/least_first.h"

namespace echelon {
namespace {

using Edge = RankProgram::Edge;
using Kind = RankProgram::Kind;
using NodeIndex = RankProgram::NodeIndex;

constexpr double kMicrosecond = 1e-6;
constexpr double kLongestProfile = 1e6;  // Seconds.

/// For each piece of work, how long at its start other kernels were already computing. Only the rest counts
/// as computation, so that a GPU is never more than fully busy.
std::vector<double> overlaps_of(const std::vector<DeviceWork>& work) {
  std::vector<std::pair<double, std::size_t>> starts;
  for (std::size_t index = 0; index < work.size(); ++index) {
    if (!work[index].is_comm) starts.emplace_back(work[index].event->start, index);
  }
  std::sort(starts.begin(), starts.end());
  std::vector<double> overlaps(work.size());
  double busy_until = starts.empty() ? 0 : starts[0].first;
  for (const auto& [start, index] : starts) {
    overlaps[index] = std::max(std::min(busy_until, work[index].event->end) - start, 0.0);
    busy_until = std::max(busy_until, work[index].event->end);
  }
  return overlaps;
}

/// The time in which any of the work ran that passes `counts`.
double time_covered(const std::vector<DeviceWork>& work, bool (*counts)(const DeviceWork&)) {
  std::vector<std::pair<double, double>> spans;
  for (const DeviceWork& one : work) {
    if (counts(one)) spans.emplace_back(one.event->start, one.event->end);
  }
  std::ranges::sort(spans);
  double covered = 0;
  double until = std::numeric_limits<double>::lowest();
  for (const auto& [start, end] : spans) {
    covered += std::max(end - std::max(start, until), 0.0);
    until = std::max(until, end);
  }
  return covered;
}

class Writer {
 public:
  Writer(const KinetoFile& trace, RankProgram& program, Notes& notes)
      : trace_(trace), program_(program), notes_(notes), work_(device_work_of(trace)) {}

  void write() {
    KinetoCalls calls(trace_, program_, notes_);
    for (const DeviceWork& work : work_) {
      if (!work.is_comm) continue;
      const std::vector<Call> own = calls.calls_of(*work.event, work.launch);
      program_.calls.insert(program_.calls.end(), own.begin(), own.end());
      ends_of_calls_.push_back(program_.calls.size());
    }
    if (program_.calls.empty()) return;
    infer_stream_waits(trace_, calls, work_, notes_);
    host_waits_ = infer_host_waits(trace_, work_);
    overlaps_ = overlaps_of(work_);
    program_.exposed =
        kMicrosecond * (time_covered(work_, [](const DeviceWork&) { return true; }) -
                        time_covered(work_, [](const DeviceWork& one) { return !one.is_comm; }));
    find_bounds();

    for (const DeviceWork& work : work_) {
      advance_host(work.launched);
      add_work(work);
    }
    advance_host(std::numeric_limits<double>::infinity());
    notes_.say("Who waits for each collective is inferred from the host's calls and the recorded times.");
    program_.compact((end_ - origin_) * kMicrosecond, labels_);
  }

 private:
  void find_bounds() {
    origin_ = work_[0].launched;
    for (const DeviceWork& work : work_) end_ = std::max(end_, work.event->end);
    for (const KinetoEvent& step : trace_.steps) {
      marks_.emplace_back(step.start, 2 * program_.steps.size());
      marks_.emplace_back(step.end, 2 * program_.steps.size() + 1);
      program_.steps.push_back({std::string(step.name), 0, 0, (step.end - step.start) * kMicrosecond});
      origin_ = std::min(origin_, step.start);
      end_ = std::max(end_, step.end);
    }
    std::sort(marks_.begin(), marks_.end());
    if (const double length = (end_ - origin_) * kMicrosecond; length > kLongestProfile)
      throw InputError({program_.file},
                       fmt::format("has events {:.3g} s apart, so some of its times are wrong", length));
    host_time_ = origin_;
    program_.origin = trace_.base_time + origin_ * kMicrosecond;
  }

  Edge host_at(double time) const { return {host_, std::max(time - host_time_, 0.0) * kMicrosecond}; }

  /// Takes the host through its waits and the steps' bounds.
  void advance_host(double time) {
    for (;;) {
      const bool waits = next_wait_ < host_waits_.size() && host_waits_[next_wait_].call->end < time;
      const bool marks = next_mark_ < marks_.size() && marks_[next_mark_].first <= time;
      if (waits && (!marks || host_waits_[next_wait_].call->end <= marks_[next_mark_].first)) {
        add_host_wait(host_waits_[next_wait_++]);
      } else if (marks) {
        const auto [at, which] = marks_[next_mark_++];
        RankProgram::Step& step = program_.steps[which / 2];
        (which % 2 == 0 ? step.begin : step.end) = add_mark(at);
      } else {
        return;
      }
    }
  }

  /// A step's bound also waits for the device work that had ended by then. Otherwise a host that runs ahead
  /// of a slower GPU would hide the delay.
  NodeIndex add_mark(double time) {
    std::map<std::int64_t, std::size_t> last_on_stream;
    for (; !unmarked_.empty() && unmarked_.top().first <= time; unmarked_.pop())
      last_on_stream[work_[unmarked_.top().second].event->lane] = unmarked_.top().second;
    edges_ = {host_at(time), {latest_mark_}};
    for (const auto& [stream, work] : last_on_stream) edges_.push_back({nodes_[work]});
    return latest_mark_ = program_.add(Kind::mark, 0, edges_);
  }

  void add_host_wait(const HostWait& wait) {
    double ready = std::max(wait.call->start, host_time_);
    edges_ = {host_at(ready)};
    for (const std::uint32_t awaited : wait.after) {
      edges_.push_back({nodes_[awaited]});
      ready = std::max(ready, work_[awaited].event->end);
    }
    host_ = program_.add(Kind::wait, std::max(wait.call->end - ready, 0.0) * kMicrosecond, edges_);
    host_time_ = std::max(wait.call->end, ready);
  }

  /// Whatever delay nothing explains goes to the edge that was the last to allow the start.
  void add_work(const DeviceWork& work) {
    const double start = work.event->start;
    edges_.clear();
    double ready = origin_;
    std::size_t binding = 0;
    const auto add_edge = [&](Edge edge, double time) {
      if (time >= ready) std::tie(ready, binding) = std::pair(time, edges_.size());
      edges_.push_back(edge);
    };
    if (work.launch != nullptr || work.after.empty())
      add_edge(host_at(work.launched), std::max(work.launched, host_time_));
    for (const std::uint32_t earlier : work.after) add_edge({nodes_[earlier]}, work_[earlier].event->end);
    edges_[binding].lag += std::max(start - ready, 0.0) * kMicrosecond;
    unmarked_.emplace(work.event->end, nodes_.size());
    nodes_.push_back(work.is_comm ? add_calls(*work.event) : add_computation(*work.event));
  }

  NodeIndex add_computation(const KinetoEvent& event) {
    const double overlap = overlaps_[nodes_.size()];
    for (Edge& edge : edges_) edge.lag += overlap * kMicrosecond;
    labels_.push_back(event.name);
    return program_.add(Kind::compute, (event.end - event.start - overlap) * kMicrosecond, edges_,
                        labels_.size() - 1);
  }

  NodeIndex add_calls(const KinetoEvent& kernel) {
    std::vector<Edge> parts;
    for (const std::size_t end = ends_of_calls_[next_comm_++]; next_call_ < end; ++next_call_) {
      program_.calls[next_call_].recorded = (kernel.end - kernel.start) * kMicrosecond;
      program_.calls[next_call_].recorded_end = (kernel.end - origin_) * kMicrosecond;
      parts.push_back({program_.add(Kind::call, 0, edges_, next_call_)});
    }
    return program_.add(Kind::wait, 0, parts.empty() ? edges_ : parts);
  }

  const KinetoFile& trace_;
  RankProgram& program_;
  Notes& notes_;
  std::vector<DeviceWork> work_;
  std::vector<std::size_t> ends_of_calls_;  // By communication kernel.
  std::vector<HostWait> host_waits_;
  std::vector<double> overlaps_;
  std::vector<std::pair<double, std::size_t>> marks_;  // Each step's start is even, and its end is odd.
  double origin_ = 0;
  double end_ = std::numeric_limits<double>::lowest();

  std::vector<NodeIndex> nodes_;  // By work.
  std::vector<std::string_view> labels_;
  std::vector<Edge> edges_;
  NodeIndex host_ = RankProgram::kStart;  // Its latest wait, which ended at `host_time_`.
  double host_time_ = 0;
  NodeIndex latest_mark_ = RankProgram::kStart;
  LeastFirst<std::pair<double, std::size_t>> unmarked_;  // Work that ended after it, by its end.
  std::size_t next_wait_ = 0;
  std::size_t next_mark_ = 0;
  std::size_t next_comm_ = 0;
  std::size_t next_call_ = 0;
};

}  // namespace

RankProgram kineto_program(const KinetoFile& trace, int rank, const std::string& file, Notes& notes) {
  RankProgram program{.file = file, .rank = rank, .recorded = true};
  Writer(trace, program, notes).write();
  return program;
}

}  // namespace echelon
