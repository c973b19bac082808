#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "nccl-plugin/host/shared_votes.h"
#include "nccl-plugin/telemetry/agent_client.h"
#include "nccl-plugin/telemetry/completion_tracker.h"
#include "nccl-plugin/telemetry/metrics.h"
#include "nccl-plugin/telemetry/recorder.h"
#include "nccl-plugin/telemetry/stall_watch.h"

namespace echelon::plugin {

/// Feeds finished operations to the learner, the recording, the metrics and the agent, on a thread of its own
/// that runs while any communicator is open. Proxy threads never meet it, and callers never wait for its work
/// or its files. Thread-safe.
class Watcher {
 public:
  Watcher(const Settings& settings, OperationRing& ring, ActivePlan& plan);

  Votes& votes() { return votes_; }
  const Votes& votes() const { return votes_; }
  LinkMeters& meters() { return meters_; }
  /// Vetoes are shared with the host's processes that give the same `job`, unless it is empty.
  void open_communicator(const std::string& job);
  /// After the last, it waits a little for the recording to be written.
  void close_communicator(CommunicatorId communicator);

  /// Call both for every operation, in one order; but skip advise() for a local one, or one that joins the
  /// previous.
  Cursor::Advice advise(const OperationSignature& signature, Role role);
  void watch(const Watched& operation);
  void take_the_order_as_given();

 private:
  void run();
  void digest(std::vector<Watched>& enqueued, const std::vector<CommunicatorId>& closed);
  void teach(const Watched& operation);
  void record_the_state(Nanoseconds time, bool is_last);

  const Settings& settings_;
  const Nanoseconds origin_ = now();
  Votes votes_;
  LinkMeters meters_;
  std::atomic<bool> is_order_given_{false};
  std::atomic<int> process_{0};  // That started the thread.

  std::mutex mutex_;  // For the members down to the thread.
  std::condition_variable changed_;
  Cursor cursor_{votes_};
  std::vector<Watched> enqueued_;
  std::vector<CommunicatorId> closed_;
  std::string job_;
  int open_ = 0;
  bool is_running_ = false;
  bool has_overflowed_ = false;
  std::thread thread_;

  CompletionTracker completions_;        // The rest are the thread's.
  CompletionTracker local_completions_;  // Apart, so that they never hold the learner up.
  Learner learner_{votes_};
  TrialLog trial_log_{settings_, learner_, votes_};
  std::vector<Watched> group_;
  Recorder recorder_;
  std::optional<StallWatch> stall_watch_;  // From the first operation.
  Nanoseconds next_links_{0};
  Metrics metrics_;
  AgentClient agent_client_;
  SharedVotes shared_votes_;
};

}  // namespace echelon::plugin
