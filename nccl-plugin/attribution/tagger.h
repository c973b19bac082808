#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <random>
#include <string>

#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/attribution/turnstile.h"
#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/hints/hints.h"
#include "nccl-plugin/tags/origins.h"
#include "nccl-plugin/tags/throttle.h"
#include "nccl-plugin/telemetry/watcher.h"
#include "scheduler/plan/plan_matcher.h"

namespace echelon::plugin {

/// Joins the library's two halves: the profiler half announces operations here, and the net half
/// asks which one a send or a receive belongs to. Thread-safe; asking takes no lock.
class Tagger {
 public:
  /// Tells our net events from those of NCCL's own transports, which use the upper half for a type.
  static constexpr std::int64_t kNetEventId = 0x4543'0001;

  struct Announcement {
    CommunicatorId communicator;
    int rank;
    Operation operation;
    int peer;
    Bytes size;
    std::uint64_t hash = 0;  ///< The communicator's, where NCCL gives it here.
    Hints hints;
  };

  /// What NCCL keeps for a communicator. Under PXN it hands that to another process with each operation.
  struct Context {
    CommunicatorId communicator = kUnknownCommunicator;
    PublicMemory::Ticket ticket = 0;  ///< For the ring.
  };

  /// A send's or a receive's operation.
  struct Found {
    Tag tag;
    Progress* progress = nullptr;
  };

  /// A plan that cannot be used costs a warning, never the job.
  explicit Tagger(const Settings& settings);
  /// What the order comes from, for the log.
  const std::string& order_source() const { return order_source_; }
  /// The same for the processes that are ordered together: those of a job, or of the jobs in one plan. Empty
  /// if nothing tells.
  std::string job();

  // The profiler half. `hosts` and `ranks` are 0 where NCCL does not say.
  Context open_communicator(int hosts, int ranks, std::uint64_t hash, bool trust_net_events);
  void close_communicator(CommunicatorId communicator);
  static void begin_group();
  EventHandle announce(const Announcement& announcement);
  EventHandle proxy_operation(Context context, EventHandle parent, int process, bool is_send);
  EventHandle kernel(EventHandle parent);
  void end_part(EventHandle part);
  static EventHandle proxy_step(EventHandle parent);
  static void about_to_send(EventHandle step);
  static void net_event(EventHandle step, std::int64_t plugin_id, void* data);

  // The net half. `step` is NCCL's own pointer, or null before net version 10.
  void set_callback(abi::ProfilerCallback callback) { callback_ = callback; }
  Found find_send(void* step);
  Found find_receive(void* step);
  Throttle& throttle() { return throttle_; }
  Votes& votes() { return watcher_.votes(); }
  /// Whether a send must wait for its job's turn. Takes a lock only for an iteration's first operation.
  bool is_early(const Tag& tag) { return tag.turn != 0 && turnstile_ && !turnstile_->admits(tag.turn); }

 private:
  struct Communicator {
    int hosts = 0;
    int ranks = 0;
    std::uint64_t hash = 0;
    std::optional<Role> hinted_role;
    std::uint32_t operations = 0;
    bool reported_unplanned = false;
  };

  /// The group whose sends and receives are being announced.
  struct Group {
    std::uint64_t number = 0;
    CommunicatorId communicator = kUnknownCommunicator;
    std::array<std::optional<Cursor::Advice>, 2> advice;  // For its sends, and its receives.
  };

  void load_plan_for(const Settings& settings);
  Tag tag_for(Role role, CommunicatorId communicator) const;
  Tag tag_of_a_stranger(Role role, CommunicatorId communicator) const;
  void apply_plan(const Announcement& announcement, Communicator& communicator, Tag& tag);
  Cursor::Advice advice_for(Watched& watched);
  void follow(const Cursor::Advice& advice, Tag& tag) const;
  void take_the_order_as_given();
  void apply_rule(Bytes size, Tag& tag) const;
  Found resolve(void* step, EventHandle announced, EventHandle last_proxy_operation) const;
  Found look_up(EventHandle handle) const;
  Progress* progress_of(EventHandle handle) const;
  void set_hash(CommunicatorId id, std::uint64_t hash);
  CommunicatorId own_id_for(const Tag& relayed, std::uint32_t origin) const;

  const bool ordering_;
  const bool takes_deadlines_;
  const Rule* const rule_;
  const int traffic_classes_;
  std::string order_source_;
  int planned_classes_ = 1;
  bool plan_sets_levels_ = false;
  std::uint32_t scope_ = std::random_device()();

  std::mutex mutex_;
  std::map<CommunicatorId, Communicator> communicators_;
  CommunicatorId last_communicator_ = kUnknownCommunicator;
  std::optional<PlanMatcher> matcher_;
  std::optional<Turnstile> turnstile_;
  std::string job_;
  bool needs_evidence_;  // Sends are ordered only where the learner's trials say so.
  bool is_order_given_ = false;
  Tag untagged_;
  Group group_;
  PublicMemory::Ticket ticket_ = 0;
  Origins origins_;
  Throttle throttle_{traffic_classes_};
  Watcher watcher_;

  /// A hash's upper half, above the id of our communicator that has it. Of two that collide, the later stays.
  std::array<std::atomic<std::uint64_t>, 4096> ids_by_hash_{};
  std::atomic<abi::ProfilerCallback> callback_{nullptr};
  std::atomic<bool> trust_net_events_{false};
  std::atomic<bool> profiler_status_known_{false};
};

}  // namespace echelon::plugin
