#include "nccl-plugin/telemetry/completion_tracker.h"

#include <algorithm>

namespace echelon::plugin {
namespace {

/// One channel's part may end before the proxy has taken up another's.
constexpr std::chrono::milliseconds kQuiet{5};
/// With no part by this long after it could have begun, an operation does not use the network.
constexpr std::chrono::milliseconds kSilent{200};
/// A kernel is waited for, however far ahead it was enqueued. Yet NCCL may carry an operation out with none.
constexpr std::chrono::milliseconds kSilentKernel{10'000};
/// Past this, one that is stuck is passed over, before the ring overwrites those behind it.
constexpr std::size_t kMostWaiting = OperationRing::kCapacity / 2;

}  // namespace

Watched CompletionTracker::with_progress(Watched operation, const Progress& progress) const {
  const bool is_open = progress.open > 0;
  if (const Nanoseconds end{progress.end}; !is_open && end > Nanoseconds{0})
    operation.call.timing.end = Seconds(end - origin_).count();
  if (const Nanoseconds ready{progress.ready};
      ready > Nanoseconds{0} && operation.call.operation != Operation::receive)
    operation.call.timing.ready = Seconds(ready - origin_).count();
  operation.call.sent = {static_cast<std::uint64_t>(progress.sent)};
  if (const std::int64_t told = progress.peers_iteration; told > 0) operation.peers_iteration = told - 1;
  operation.held = Nanoseconds{progress.held};
  return operation;
}

std::optional<Watched> CompletionTracker::take(Nanoseconds now) {
  if (waiting_.empty()) return std::nullopt;
  Watched operation = waiting_.front();
  Lane& lane = lanes_[operation.call.communicator];
  if (const Progress* progress = ring_.progress_of(operation.serial)) {
    const bool is_open = progress->open > 0;
    const Nanoseconds end{progress->end};
    const bool has_ended = !is_open && end > Nanoseconds{0};
    const bool is_over = has_ended ? now - end >= kQuiet
                                   : !is_open && now - std::max(operation.enqueued, lane.latest_end) >=
                                                     (operation.has_a_timed_kernel ? kSilentKernel : kSilent);
    if (!is_over && !lane.is_closed && waiting_.size() <= kMostWaiting) return std::nullopt;
    if (has_ended) lane.latest_end = std::max(lane.latest_end, end);
    latest_end_ = std::max(latest_end_, lane.latest_end);
    operation = with_progress(operation, *progress);
    if (operation.call.timing.end == Timing::kNever) operation.call.timing = {};
  }
  waiting_.pop_front();
  return operation;
}

std::vector<Recording::Call> CompletionTracker::pending(std::size_t most) const {
  std::vector<Recording::Call> calls;
  for (auto operation = waiting_.begin(); operation != waiting_.end() && calls.size() < most; ++operation) {
    const Progress* progress = ring_.progress_of(operation->serial);
    if (progress != nullptr && (progress->open > 0 || progress->end > 0))
      calls.push_back(with_progress(*operation, *progress).call);
  }
  return calls;
}

Nanoseconds CompletionTracker::latest_end() const {
  Nanoseconds latest = latest_end_;
  for (const Watched& operation : waiting_) {
    if (const Progress* progress = ring_.progress_of(operation.serial))
      latest = std::max(latest, Nanoseconds{progress->end});
  }
  return latest;
}

std::vector<CommunicatorId> CompletionTracker::drop_closed() {
  std::vector<CommunicatorId> dropped;
  for (const auto& [id, lane] : lanes_) {
    const auto is_its = [id = id](const Watched& operation) { return operation.call.communicator == id; };
    if (lane.is_closed && std::none_of(waiting_.begin(), waiting_.end(), is_its)) dropped.push_back(id);
  }
  for (const CommunicatorId id : dropped) lanes_.erase(id);
  return dropped;
}

}  // namespace echelon::plugin
