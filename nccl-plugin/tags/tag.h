#pragma once

#include <cstdint>

#include "scheduler/policy/decision.h"

namespace echelon::plugin {

/// Stand-ins for sends whose communicator this process cannot name. Real ids count from 1.
constexpr CommunicatorId kUnknownCommunicator = 0;
constexpr CommunicatorId kForeignCommunicator = ~CommunicatorId{0};

/// What a send belongs to, and how it is treated.
struct Tag {
  CommunicatorId communicator = kUnknownCommunicator;
  std::int32_t position = -1;  ///< In the plan's iteration; -1 when the plan does not cover it.
  Deadline deadline;
  std::uint32_t number = 0;  ///< Among its communicator's operations, from 0.
  Operation operation = Operation::unknown;
  Role role = Role::unknown;
  std::uint8_t traffic_class = 0;
  std::uint8_t slot = 0;    ///< As in PlanFollower::Match.
  std::uint32_t scope = 0;  ///< This and the level are as in Priority.
  Source source = Source::inferred;
  std::uint8_t iteration = 0;  ///< A short_iteration(), where the learner has one.
  std::uint8_t level = 0;
  bool is_on_trial : 1 = false;        ///< A veto can still switch its order off.
  bool is_baseline : 1 = false;        ///< Of a comparison, so it keeps to one path.
  bool is_in_an_odd_pair : 1 = false;  ///< As in Handling.
  std::uint64_t hash = 0;  ///< The communicator's, which its processes share. 0 if NCCL gives none.

  void set(const Decision& decision) {
    deadline = decision.priority.deadline;
    scope = decision.priority.scope;
    level = decision.priority.level;
    traffic_class = decision.traffic_class;
    source = decision.source;
  }
  Priority priority() const { return {deadline, scope, level}; }
  bool needs_the_gate() const { return attributed() || source != Source::off; }
  bool attributed() const {
    return communicator != kUnknownCommunicator && communicator != kForeignCommunicator;
  }
};

/// What the profiler half gives NCCL in place of a pointer. It carries the role, so that a send
/// keeps it in a process that cannot look up the rest.
class EventHandle {
 public:
  static constexpr std::uint64_t kSerialMask = (std::uint64_t{1} << 42) - 1;
  static constexpr std::uint32_t kUnknownOrigin = 63;

  EventHandle() = default;
  EventHandle(std::uint64_t serial, Role role)
      : bits_(kMark << 56 | std::uint64_t{static_cast<std::uint8_t>(role)} << 48 | (serial & kSerialMask)) {}
  /// Not null, since NCCL reports no children for a null handle.
  static EventHandle unknown() { return {0, Role::unknown}; }
  /// Null pointers and other profilers' pointers become unknown().
  static EventHandle from(void* opaque) {
    const auto bits = reinterpret_cast<std::uint64_t>(opaque);
    return bits >> 56 == kMark ? EventHandle(bits) : unknown();
  }

  void* opaque() const { return reinterpret_cast<void*>(bits_); }
  explicit operator bool() const { return bits_ != 0; }
  std::uint64_t serial() const { return bits_ & kSerialMask; }
  Role role() const { return static_cast<Role>(bits_ >> 48 & 3); }
  /// The process that announced it, as Origins numbers them; 0 for this one.
  std::uint32_t origin() const { return bits_ >> kOriginShift & kUnknownOrigin; }
  bool receiving() const { return (bits_ & kReceiving) != 0; }
  /// A part's end is reported, unlike that of the steps inside it.
  bool is_part() const { return (bits_ & kPart) != 0; }
  EventHandle as_part(bool is_part) const { return EventHandle(is_part ? bits_ | kPart : bits_ & ~kPart); }
  EventHandle with(std::uint32_t origin, bool receiving) const {
    return EventHandle(bits_ | std::uint64_t{origin} << kOriginShift | (receiving ? kReceiving : 0));
  }

 private:
  static constexpr std::uint64_t kMark = 0xec;
  static constexpr int kOriginShift = 42;
  static constexpr std::uint64_t kReceiving = std::uint64_t{1} << 54;
  static constexpr std::uint64_t kPart = std::uint64_t{1} << 53;

  explicit EventHandle(std::uint64_t bits) : bits_(bits) {}

  std::uint64_t bits_ = 0;
};

}  // namespace echelon::plugin
