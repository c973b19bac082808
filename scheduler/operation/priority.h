#pragma once

#include <compare>

#include "scheduler/operation/operation.h"

namespace echelon {

/// Smaller goes first. Times come after the blocking role and before the other roles.
struct Deadline {
  std::int64_t value = 0;

  static Deadline of(Role role);
  static Deadline of(Seconds time);
  friend auto operator<=>(Deadline, Deadline) = default;
};

/// A send's place among all that use its NIC. Deadlines can be compared only within a scope: one process, or
/// the processes of a job that has a plan file. Between scopes, the coarser level decides.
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
