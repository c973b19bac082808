#include "nccl-plugin/telemetry/watcher.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/threads.h"

namespace echelon::plugin {
namespace {

constexpr std::chrono::milliseconds kTick{20};
constexpr std::chrono::milliseconds kBetweenFileChecks{250};
constexpr std::chrono::seconds kLongestGoodbye{2};
constexpr std::size_t kMostEnqueued = 4 * OperationRing::kCapacity;

}  // namespace

Watcher::Watcher(const Settings& settings, OperationRing& ring, ActivePlan& plan)
    : settings_(settings),
      completions_(ring, origin_),
      local_completions_(ring, origin_),
      recorder_(settings, origin_),
      metrics_(settings, {learner_, trial_log_, meters_}),
      agent_client_(settings, origin_, plan) {
  if (settings.compares) cursor_.compare_with_the_baseline();
}

void Watcher::open_communicator(const std::string& job) {
  agent_client_.note_current_gpu();
  const std::lock_guard lock(mutex_);
  job_ = job;
  ++open_;
  if (is_running_ || has_overflowed_) return;
  if (thread_.joinable()) thread_.join();
  try {
    thread_ = start_deaf([this] { run(); });
    is_running_ = true;
    process_ = process_id();
  } catch (const std::system_error& error) {
    log_warning(
        fmt::format("no thread could be started ({}), so nothing is learned or recorded", error.what()));
  }
}

void Watcher::close_communicator(CommunicatorId communicator) {
  // A forked child has no thread to wait for, and may have the lock as that thread held it.
  if (process_ != process_id()) return;
  std::unique_lock lock(mutex_);
  if (is_running_) closed_.push_back(communicator);
  if (--open_ > 0) return;
  changed_.notify_all();
  changed_.wait_for(lock, kLongestGoodbye, [&] { return !is_running_ || open_ > 0; });
  if (!is_running_ && thread_.joinable()) thread_.join();
}

Cursor::Advice Watcher::advise(const OperationSignature& signature, Role role) {
  const std::lock_guard lock(mutex_);
  return has_overflowed_ ? Cursor::Advice{} : cursor_.advise(signature, role);
}

void Watcher::take_the_order_as_given() {
  const std::lock_guard lock(mutex_);
  is_order_given_ = true;
  cursor_.take_the_order_as_given();
}

void Watcher::watch(const Watched& operation) {
  const std::lock_guard lock(mutex_);
  if (!is_running_ || has_overflowed_) return;
  enqueued_.push_back(operation);
  if (enqueued_.size() < kMostEnqueued) return;
  has_overflowed_ = true;
  log_warning(
      "the watcher has fallen behind, perhaps on a slow file system. Nothing is learned or recorded from "
      "here on.");
}

void Watcher::run() {
  pthread_setname_np(pthread_self(), "echelon-watch");
  std::vector<Watched> enqueued;
  Nanoseconds next_file_check{0};
  std::unique_lock lock(mutex_);
  do {
    const bool is_last = changed_.wait_for(lock, kTick, [&] { return open_ == 0; });
    enqueued.clear();
    enqueued.swap(enqueued_);
    const std::vector<CommunicatorId> closed = std::exchange(closed_, {});
    const std::string job = job_;

    lock.unlock();
    try {
      digest(enqueued, closed);
      record_the_state(now(), is_last);
      shared_votes_.join(settings_, job);
      shared_votes_.exchange(votes_);
      if (!is_last && now() >= next_file_check) {
        next_file_check = now() + kBetweenFileChecks;
        SharedTable::keep_the_files();
      }
      if (settings_.policy == Policy::echelon) trial_log_.update(is_order_given_);
      if (settings_.policy == Policy::echelon && is_last) trial_log_.conclude();
      is_last ? metrics_.withdraw() : metrics_.publish(now());
      is_last ? agent_client_.withdraw() : agent_client_.keep_in_touch(now(), learner_.iteration_length());
    } catch (const std::exception& error) {
      log_warning(error.what());
    }
    lock.lock();
  } while (open_ > 0 || !closed_.empty());
  is_running_ = false;
  changed_.notify_all();
}

void Watcher::digest(std::vector<Watched>& enqueued, const std::vector<CommunicatorId>& closed) {
  for (Watched& operation : enqueued) {
    recorder_.note_enqueued(operation);
    (operation.call.is_local ? local_completions_ : completions_).add(operation);
    if (!stall_watch_) stall_watch_.emplace(operation.enqueued);
  }
  for (const CommunicatorId communicator : closed) {
    completions_.close(communicator);
    local_completions_.close(communicator);
  }
  const Nanoseconds time = now();
  while (const std::optional<Watched> operation = local_completions_.take(time))
    recorder_.add(operation->call);
  local_completions_.drop_closed();
  while (const std::optional<Watched> operation = completions_.take(time)) {
    recorder_.add(operation->call);

    metrics_.add(*operation);
    teach(*operation);
    agent_client_.add(*operation, learner_.iteration(), learner_.period());
  }
  for (const CommunicatorId communicator : completions_.drop_closed()) metrics_.forget(communicator);
}

void Watcher::record_the_state(Nanoseconds time, bool is_last) {
  constexpr std::size_t kMostPending = 256;
  const auto latest_end = [&] {
    return std::max(completions_.latest_end(), local_completions_.latest_end());
  };
  const std::optional<Seconds> stalled =
      recorder_.is_on() && stall_watch_ ? stall_watch_->look(time, learner_.iteration_length(), latest_end)
                                        : std::nullopt;
  if (stalled) {
    Recording::Stall stall{stalled->count()};
    for (const CompletionTracker* tracker : {&completions_, &local_completions_})
      std::ranges::copy(tracker->pending(stall.length > 0 ? kMostPending : 0),
                        std::back_inserter(stall.pending));
    recorder_.add(std::move(stall));
  }
  // Ever less often, so that a long run's room is left for its calls.
  if (is_last || time >= next_links_) {
    next_links_ = time + std::max<Nanoseconds>(std::chrono::seconds(1), (time - origin_) / 16);
    if (recorder_.is_on() && stall_watch_) recorder_.add(meters_.take_news());
    meters_.drop_closed();
  }
  recorder_.flush(time, is_last);
}

void Watcher::teach(const Watched& operation) {
  const Recording::Call& call = operation.call;
  if (operation.joins_previous) {
    const auto first = std::find_if(group_.rbegin(), group_.rend(),
                                    [&](const Watched& one) { return one.call.operation == call.operation; });
    if (first == group_.rend() || call.timing.end == Timing::kNever) return;
    Timing& timing = first->call.timing;
    timing = {std::min(timing.ready, call.timing.ready),
              timing.end < Timing::kNever ? std::max(timing.end, call.timing.end) : call.timing.end};
    return;
  }
  if (operation.opens_group) {
    for (const Watched& whole : std::exchange(group_, {})) {
      std::optional<CursorUpdate> order =
          learner_.observe({whole.signature(), whole.call.timing, whole.handling, whole.peers_iteration});
      if (!order) continue;
      const std::lock_guard lock(mutex_);
      cursor_.adopt(std::move(*order));
    }
  }
  group_.push_back(operation);
}

}  // namespace echelon::plugin
