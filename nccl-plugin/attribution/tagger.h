#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/attribution/prioritizer.h"
#include "nccl-plugin/tags/origins.h"
#include "nccl-plugin/telemetry/watcher.h"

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

  explicit Tagger(const Settings& settings);
  /// What the order comes from, for the log.
  const std::string& order_source() const { return prioritizer_.summary(); }
  /// The same for the processes that are ordered together: those of a job, or of the jobs in one plan. Empty
  /// if nothing tells.
  std::string job();

  // The profiler half. `hosts` and `ranks` are 0 where NCCL does not say.
  Context open_communicator(int hosts, int ranks, std::uint64_t hash, bool trust_net_events,
                            bool times_kernels = false);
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

  LinkMeters& meters() { return watcher_.meters(); }
  Votes& votes() { return watcher_.votes(); }
  /// Whether a send must wait for its job's time slot.
  bool is_early(const Tag& tag) { return tag.slot != 0 && !plan_.admits(tag.slot); }

 private:
  struct Communicator {
    int hosts = 0;
    int ranks = 0;
    std::uint64_t hash = 0;
    std::optional<Role> hinted_role;
    std::uint32_t operations = 0;
  };

  /// The group whose sends and receives are being announced.
  struct Group {
    std::uint64_t number = 0;
    CommunicatorId communicator = kUnknownCommunicator;
    std::array<std::optional<Cursor::Advice>, 2> advice;  // For its sends, and its receives.
  };

  Tag tag_of_a_stranger(Role role, CommunicatorId communicator) const;
  void prioritize(OperationFacts facts, const Hints& hints, Watched& watched, Tag& tag);
  Cursor::Advice advice_for(Watched& watched);
  Found resolve(void* step, EventHandle announced, EventHandle last_proxy_operation) const;
  Found look_up(EventHandle handle) const;
  Progress* progress_of(EventHandle handle) const;
  void set_hash(CommunicatorId id, std::uint64_t hash);
  CommunicatorId own_id_for(const Tag& relayed, std::uint32_t origin) const;

  const int traffic_classes_;
  const bool records_;
  ActivePlan plan_;

  std::mutex mutex_;
  std::map<CommunicatorId, Communicator> communicators_;
  CommunicatorId last_communicator_ = kUnknownCommunicator;
  Prioritizer prioritizer_;
  std::string job_ = prioritizer_.job();
  const Tag untagged_ = tag_of_a_stranger(Role::unknown, kUnknownCommunicator);
  Group group_;
  bool times_kernels_ = false;
  PublicMemory::Ticket ticket_ = 0;
  Origins origins_;

  Watcher watcher_;

  /// A hash's upper half, above the id of our communicator that has it. Of two that collide, the later stays.
  std::array<std::atomic<std::uint64_t>, 4096> ids_by_hash_{};
  std::atomic<abi::ProfilerCallback> callback_{nullptr};
  std::atomic<bool> trust_net_events_{false};
  std::atomic<bool> profiler_status_known_{false};
};

}  // namespace echelon::plugin
