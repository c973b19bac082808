#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "nccl-plugin/host/shared_votes.h"
#include "nccl-plugin/telemetry/agent_client.h"
#include "nccl-plugin/telemetry/completion_tracker.h"
#include "nccl-plugin/telemetry/metrics.h"
#include "nccl-plugin/telemetry/recorder.h"

namespace echelon::plugin {

/// Feeds finished operations to the learner, the recording, the metrics and the agent, on a thread of its own
/// that runs while any communicator is open. Proxy threads never meet it, and callers never wait for its work
/// or its files. Thread-safe.
class Watcher {
 public:
  Watcher(const Settings& settings, OperationRing& ring, ActivePlan& plan);

  Votes& votes() { return votes_; }
  const Votes& votes() const { return votes_; }
  /// Vetoes are shared with the host's processes that give the same `job`, unless it is empty.
  void open_communicator(const std::string& job);
  /// After the last, it waits a little for the recording to be written.
  void close_communicator(CommunicatorId communicator);

  /// Call both for every operation, in one order; but skip advise() for one that joins the previous.
  Cursor::Advice advise(const OperationSignature& signature, Role role);
  void watch(const Watched& operation);
  void take_the_order_as_given();

 private:
  void run();
  void digest(const std::vector<Watched>& enqueued, const std::vector<CommunicatorId>& closed);
  void teach(const Watched& operation);
  void report();

  const Settings& settings_;
  const Nanoseconds origin_ = now();
  Votes votes_;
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

  CompletionTracker completions_;  // The rest are the thread's.
  Learner learner_{votes_};
  std::vector<Watched> group_;
  Recorder recorder_;
  Metrics metrics_;
  AgentClient agent_client_;
  SharedVotes shared_votes_;
  std::optional<Mode> reported_;
};

}  // namespace echelon::plugin
