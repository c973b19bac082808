#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/tagging/operation_ring.h"
#include "nccl-plugin/tagging/turnstile.h"
#include "scheduler/plan/plan_matcher.h"

namespace echelon::plugin {

/// Joins the library's two halves: the profiler half announces operations here, and the net half
/// asks which one a send or a receive belongs to. Thread-safe; asking takes no lock.
class Tagger {
 public:
  struct Announcement {
    CommunicatorId communicator;
    int rank;
    Operation operation;
    int peer;
    Bytes size;
  };

  /// A plan that cannot be used costs a warning, never the job.
  explicit Tagger(const Settings& settings);
  /// What the order comes from, for the log.
  const std::string& order_source() const { return order_source_; }

  // The profiler half. `hosts` and `ranks` are 0 where NCCL does not say.
  CommunicatorId open_communicator(int hosts, int ranks, bool trust_net_events);
  void close_communicator(CommunicatorId communicator);
  EventHandle announce(const Announcement& announcement);
  static EventHandle proxy_operation(EventHandle parent, int process, bool is_send);
  static EventHandle proxy_step(EventHandle parent);
  static void about_to_send(EventHandle step);
  static void net_event(EventHandle step, std::int64_t plugin_id, void* data);

  // The net half. `step` is NCCL's own pointer, or null before net version 10.
  void set_callback(abi::ProfilerCallback callback) { callback_ = callback; }
  Tag tag_of_send(void* step);
  Tag tag_of_receive(void* step);
  /// Whether a send must wait for its job's turn. Takes a lock only for an iteration's first operation.
  bool is_early(const Tag& tag) { return tag.turn != 0 && !turnstile_->admits(tag.turn); }

 private:
  struct Communicator {
    int hosts = 0;
    int ranks = 0;
    std::uint32_t operations = 0;
    bool reported_unplanned = false;
  };

  void load_plan_for(const Settings& settings);
  Tag tag_for(Role role, CommunicatorId communicator) const;
  void apply_plan(const Announcement& announcement, Communicator& communicator, Tag& tag);
  Tag resolve(void* step, EventHandle announced) const;
  Tag look_up(EventHandle handle) const;

  const bool ordering_;
  const int traffic_classes_;
  std::string order_source_;
  int planned_classes_ = 1;

  std::mutex mutex_;
  std::map<CommunicatorId, Communicator> communicators_;
  CommunicatorId last_communicator_ = kUnknownCommunicator;
  std::optional<PlanMatcher> matcher_;
  std::optional<Turnstile> turnstile_;
  OperationRing ring_;

  std::atomic<abi::ProfilerCallback> callback_{nullptr};
  std::atomic<bool> trust_net_events_{false};
  std::atomic<bool> profiler_status_known_{false};
};

}  // namespace echelon::plugin
