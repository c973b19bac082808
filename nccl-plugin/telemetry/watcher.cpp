#include "nccl-plugin/telemetry/watcher.h"

#include <fmt/core.h>
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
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
      recorder_(settings, origin_),
      metrics_(settings),
      agent_client_(settings, origin_, plan) {}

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
      shared_votes_.join(settings_, job);
      shared_votes_.exchange(votes_);
      if (!is_last && now() >= next_file_check) {
        next_file_check = now() + kBetweenFileChecks;
        SharedTable::keep_the_files();
      }
      if (settings_.policy == Policy::echelon) report();
      is_last ? metrics_.withdraw() : metrics_.publish(learner_, now());
      is_last ? agent_client_.withdraw() : agent_client_.keep_in_touch(now(), learner_.iteration_length());
    } catch (const std::exception& error) {
      log_warning(error.what());
    }
    lock.lock();
  } while (open_ > 0 || !closed_.empty());
  is_running_ = false;
  changed_.notify_all();
}

void Watcher::digest(const std::vector<Watched>& enqueued, const std::vector<CommunicatorId>& closed) {
  for (const Watched& operation : enqueued) completions_.add(operation);
  for (const CommunicatorId communicator : closed) completions_.close(communicator);
  const Nanoseconds time = now();
  while (const std::optional<Watched> operation = completions_.take(time)) {
    recorder_.add(*operation);
    metrics_.add(*operation);
    teach(*operation);
    agent_client_.add(*operation, learner_.iteration(), learner_.period());
  }
  for (const CommunicatorId communicator : completions_.drop_closed()) metrics_.forget(communicator);
  recorder_.flush();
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
          learner_.observe({whole.signature(), whole.call.timing, whole.mode, whole.peers_iteration});
      if (!order) continue;
      const std::lock_guard lock(mutex_);
      cursor_.adopt(std::move(*order));
    }
  }
  group_.push_back(operation);
}

/// Says what a trial has found, and when a veto changes that.
void Watcher::report() {
  const IterationTask task = without_the_repeat(task_of(learner_.iteration()));
  const Evidence::Scores& scores = learner_.scores();
  const auto [learned, roles, fair] = scores;
  if (task.kind != IterationTask::Kind::standing || !votes_.has_voted(task.round)) return;
  const Mode chosen = votes_.outcome(task.round);
  if (learned + roles == Seconds{0} || std::exchange(reported_, chosen) == chosen) return;
  const std::array<std::string, 3> orders{is_order_given_ ? "the given order" : "the learned order", "roles",
                                          "no order"};
  std::vector<std::string> timed;
  for (std::size_t mode = 0; mode < scores.size(); ++mode) {
    if (scores.at(mode) > Seconds{0})
      timed.push_back(to_string(scores.at(mode)) + " with " + orders.at(mode));
  }
  const std::string message =
      fmt::format("in a trial, iterations of {} operations took {}; going on with {}", learner_.period(),
                  join(timed), orders.at(static_cast<std::size_t>(chosen)));
  // Whoever gave an order expects it to be used.
  if (is_order_given_ && chosen == Mode::fair) return log_warning(message);
  log_info(message);
}

}  // namespace echelon::plugin
