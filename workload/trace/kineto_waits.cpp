#include "workload/trace/kineto_waits.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>
#include <unordered_set>
#include <utility>

namespace echelon {
namespace {

using Indexes = std::vector<std::uint32_t>;

/// In microseconds. Work that starts this long after it could have was waiting for something else, and
/// whatever ended this shortly before it starts is taken to be that.
constexpr double kUnexplainedDelay = 20;
constexpr double kWakeUp = 30;
/// Older profiles round to whole microseconds.
constexpr double kRounding = 1;
/// Bounds each search, so that no profile takes more than linear time.
constexpr int kMostLookedAt = 256;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// Work in the order of launch, split up so that it can be searched by time.
class WorkIndex {
 public:
  explicit WorkIndex(const std::vector<DeviceWork>& work) : work_(work), by_end_(work.size()) {
    for (std::uint32_t index = 0; index < work.size(); ++index) {
      streams[work[index].event->lane].push_back(index);
      if (work[index].launch != nullptr && !work[index].is_comm)
        threads[work[index].launch->lane].push_back(index);
    }
    std::iota(by_end_.begin(), by_end_.end(), 0);
    std::stable_sort(by_end_.begin(), by_end_.end(),
                     [&](std::uint32_t a, std::uint32_t b) { return end_of(a) < end_of(b); });
  }

  std::optional<std::uint32_t> last_launched(const Indexes& among, double by) const {
    const auto after = launched_after(among, by);
    return after == among.begin() ? std::nullopt : std::optional(after[-1]);
  }

  std::optional<std::uint32_t> next_launched(const Indexes& among, double from) const {
    const auto after = launched_after(among, from);
    return after == among.end() ? std::nullopt : std::optional(*after);
  }

  /// The last to end within the times, among those that `suits`.
  template <typename Predicate>
  std::optional<std::uint32_t> last_ended(double from, double to, Predicate suits) const {
    auto at = std::partition_point(by_end_.begin(), by_end_.end(),
                                   [&](std::uint32_t index) { return end_of(index) <= to; });
    for (int left = kMostLookedAt; left > 0 && at != by_end_.begin() && end_of(at[-1]) > from; --left) {
      if (suits(*--at)) return *at;
    }
    return std::nullopt;
  }

  double end_of(std::uint32_t index) const { return work_[index].event->end; }

  std::map<std::int64_t, Indexes> streams;
  std::map<std::int64_t, Indexes> threads;  ///< What each launched, but for communication.

 private:
  Indexes::const_iterator launched_after(const Indexes& among, double time) const {
    return std::partition_point(among.begin(), among.end(),
                                [&](std::uint32_t index) { return work_[index].launched <= time; });
  }

  const std::vector<DeviceWork>& work_;
  Indexes by_end_;
};

class StreamWaits {
 public:
  StreamWaits(const KinetoFile& trace, std::vector<DeviceWork>& work)
      : trace_(trace), work_(work), index_(work) {}

  /// Returns how many there were.
  std::size_t add_recorded() {
    std::unordered_map<std::int64_t, double> call_times;
    for (const KinetoStreamWait& wait : trace_.stream_waits)
      call_times[wait.correlation] = call_times[wait.record] = -1;
    for (const KinetoEvent& call : trace_.host_calls) {
      if (const auto wanted = call_times.find(call.correlation); wanted != call_times.end())
        wanted->second = call.start;
    }
    for (const auto& [correlation, stream, awaited, record] : trace_.stream_waits) {
      if (call_times[correlation] < 0 || call_times[record] < 0) continue;
      explained_.insert(correlation);
      link(index_.last_launched(index_.streams[awaited], call_times[record]),
           index_.next_launched(index_.streams[stream], call_times[correlation]));
    }
    return explained_.size();
  }

  /// PyTorch makes a collective wait for the stream that its thread was using.
  void add_producers() {
    for (std::uint32_t at = 0; at < work_.size(); ++at) {
      if (work_[at].is_comm && work_[at].launch != nullptr)
        link(index_.last_launched(index_.threads[work_[at].launch->lane], work_[at].launched), at);
    }
  }

  void add_stalls() {
    for (std::uint32_t at = 0; at < work_.size(); ++at) {
      const DeviceWork& work = work_[at];
      double ready = work.launch != nullptr ? work.launch->end : 0;
      for (const std::uint32_t earlier : work.after) ready = std::max(ready, index_.end_of(earlier));
      const double start = work.event->start;
      if (start - ready < kUnexplainedDelay) continue;
      link(index_.last_ended(std::max(ready, start - kWakeUp), start + kRounding,
                             [&](std::uint32_t other) { return other < at; }),
           at);
    }
  }

  /// A collective that ended before it was needed left no stall, but on a slower network it would. PyTorch's
  /// wait() is a cudaStreamWaitEvent that names nothing, so each collective takes the first such call that
  /// the recorded times allow, and one that no other has taken if it can.
  void add_consumers(const KinetoCalls& calls) {
    struct Wait {
      double time;
      std::uint32_t waiter;
      bool taken = false;
    };
    std::vector<Wait> waits;
    for (const KinetoEvent& call : trace_.host_calls) {
      if (!contains(call.name, "StreamWaitEvent") || explained_.contains(call.correlation) ||
          calls.is_in_a_launch(call))
        continue;
      if (const auto waiter = index_.next_launched(index_.threads[call.lane], call.start))
        waits.push_back({call.start, *waiter});
    }
    std::stable_sort(waits.begin(), waits.end(),
                     [](const Wait& a, const Wait& b) { return a.time < b.time; });
    for (std::uint32_t at = 0; at < work_.size(); ++at) {
      if (!work_[at].is_comm) continue;
      auto wait = std::partition_point(waits.begin(), waits.end(),
                                       [&](const Wait& one) { return one.time <= work_[at].launched; });
      Wait* chosen = nullptr;
      for (int left = kMostLookedAt; left > 0 && wait != waits.end() && (chosen == nullptr || chosen->taken);
           --left, ++wait) {
        if (can_wait(wait->waiter, at) && (chosen == nullptr || !wait->taken)) chosen = &*wait;
      }
      if (chosen == nullptr) continue;
      chosen->taken = true;
      link(at, chosen->waiter);
    }
  }

 private:
  bool can_wait(std::uint32_t waiter, std::uint32_t awaited) const {
    return awaited < waiter && index_.end_of(awaited) <= work_[waiter].event->start + kRounding;
  }

  /// Only where the recorded times agree.
  void link(std::optional<std::uint32_t> awaited, std::optional<std::uint32_t> waiter) {
    if (awaited && waiter && can_wait(*waiter, *awaited)) work_[*waiter].after.push_back(*awaited);
  }

  const KinetoFile& trace_;
  std::vector<DeviceWork>& work_;
  WorkIndex index_;
  std::unordered_set<std::int64_t> explained_;  // Host calls whose waits were recorded.
};

}  // namespace

std::vector<DeviceWork> device_work_of(const KinetoFile& trace) {
  std::unordered_map<std::int64_t, const KinetoEvent*> launches(trace.device_work.size());
  for (const KinetoEvent& event : trace.device_work) launches.try_emplace(event.correlation);
  for (const KinetoEvent& call : trace.host_calls) {
    if (const auto launch = launches.find(call.correlation);
        launch != launches.end() && call.correlation >= 0)
      launch->second = &call;
  }
  std::vector<DeviceWork> work;
  work.reserve(trace.device_work.size());
  for (const KinetoEvent& event : trace.device_work) {
    const KinetoEvent* launch = launches[event.correlation];
    work.push_back({&event, launch, launch != nullptr ? std::min(launch->start, event.start) : event.start,
                    is_comm_kernel(event)});
  }
  std::stable_sort(work.begin(), work.end(),
                   [](const DeviceWork& a, const DeviceWork& b) { return a.event->start < b.event->start; });
  std::map<std::int64_t, double> next_launch;
  for (auto one = work.rbegin(); one != work.rend(); ++one) {
    double& next = next_launch.try_emplace(one->event->lane, one->launched).first->second;
    next = one->launched = std::min(next, one->launched);
  }
  std::stable_sort(work.begin(), work.end(),
                   [](const DeviceWork& a, const DeviceWork& b) { return a.launched < b.launched; });
  std::map<std::int64_t, std::uint32_t> latest;
  for (std::uint32_t index = 0; index < work.size(); ++index) {
    const auto [previous, is_first] = latest.try_emplace(work[index].event->lane, index);
    if (!is_first) work[index].after.push_back(std::exchange(previous->second, index));
  }
  return work;
}

void infer_stream_waits(const KinetoFile& trace, const KinetoCalls& calls, std::vector<DeviceWork>& work,
                        Notes& notes) {
  StreamWaits waits(trace, work);
  notes.count("Waits between streams that the profile records", waits.add_recorded());
  waits.add_producers();
  waits.add_consumers(calls);
  waits.add_stalls();
}

std::vector<HostWait> infer_host_waits(const KinetoFile& trace, const std::vector<DeviceWork>& work) {
  WorkIndex index(work);
  std::vector<HostWait> waits;
  for (const KinetoEvent& call : trace.host_calls) {
    const bool copies = contains(call.name, "Memcpy");
    if (!copies && !contains(call.name, "Synchronize")) continue;
    HostWait wait{&call};
    const auto add = [&](std::optional<std::uint32_t> awaited) {
      if (awaited && work[*awaited].launched <= call.end && index.end_of(*awaited) <= call.end + kRounding)
        wait.after.push_back(*awaited);
    };
    if (copies) {
      // A copy to the host's ordinary memory blocks, whatever the call's name says.
      const auto own = index.last_launched(index.threads[call.lane], call.start);
      if (own && work[*own].launch == &call &&
          (!contains(call.name, "Async") || contains(work[*own].event->name, "-> Pageable")))
        add(own);
    } else if (contains(call.name, "Device") || contains(call.name, "Ctx")) {
      auto stream = index.streams.begin();
      for (int left = kMostLookedAt; left > 0 && stream != index.streams.end(); --left, ++stream)
        add(index.last_launched(stream->second, call.start));
    } else {
      add(index.last_launched(index.threads[call.lane], call.start));
      add(index.last_ended(std::max(call.start, call.end - kWakeUp), call.end + kRounding,
                           [&](std::uint32_t other) { return work[other].launched <= call.start; }));
    }
    if (!wait.after.empty()) waits.push_back(std::move(wait));
  }
  std::stable_sort(waits.begin(), waits.end(),
                   [](const HostWait& a, const HostWait& b) { return a.call->end < b.call->end; });
  return waits;
}

}  // namespace echelon
