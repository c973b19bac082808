#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

#include "base/units.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {

using CommunicatorId = std::uint32_t;

enum class Operation : std::uint8_t {
  unknown,
  send,
  receive,
  allreduce,
  allgather,
  reducescatter,
  broadcast,
  reduce
};

/// As NCCL announces it: an all-to-all is its sends.
Operation operation_of(TransferKind kind);

/// What an operation is for, as far as its kind and size tell. Most urgent first.
enum class Role : std::uint8_t { blocking, gather, unknown, bulk };

constexpr Bytes kLargestBlockingCollective{128 * 1024};

/// Point-to-point traffic (which includes all-to-all) and small collectives block computation;
/// large gathers are prefetches; large reductions are gradients.
Role infer_role(Operation operation, Bytes size);

std::string_view name_of(Operation operation);
std::string_view name_of(Role role);

/// A send's place in a NIC's order: smaller goes first. Planned sends, by deadline, come after
/// unplanned blocking ones and before the other roles.
struct Deadline {
  std::int64_t value = 0;

  static Deadline of(Role role);
  static Deadline of(Seconds deadline);
  friend auto operator<=>(Deadline, Deadline) = default;
};

/// A send's place among all of a NIC's. Deadlines mean something only within a process, or within a job that
/// has a plan. So deadlines are compared where the scopes are equal, and levels elsewhere.
struct Priority {
  static constexpr int kLevels = 32;

  /// By the class, and within one by the role.
  static std::uint8_t level_of(int traffic_class, int classes, Role role);
  static std::uint8_t level_of(Role role);

  friend bool operator==(const Priority&, const Priority&) = default;
  bool is_before(const Priority& other) const {
    return scope == other.scope ? deadline < other.deadline : level < other.level;
  }

  Deadline deadline;
  std::uint32_t scope = 0;
  std::uint8_t level = 0;
};

/// Spreads `levels` levels evenly over `classes` traffic classes, keeping the first and the last apart.
int spread_over_classes(int level, int levels, int classes);
int traffic_class_of(Role role, int classes);

}  // namespace echelon
