#include "scheduler/operation/priority.h"

#include <algorithm>
#include <cmath>

namespace echelon {
namespace {

constexpr std::int64_t kLatestDeadline = std::int64_t{1} << 62;

}  // namespace

Deadline Deadline::of(Role role) {
  return {role == Role::blocking ? -1 : kLatestDeadline + static_cast<int>(role)};
}

Deadline Deadline::of(Seconds time) {
  return {std::llround(std::clamp(time.count() * 1e9, 0.0, static_cast<double>(kLatestDeadline)))};
}

int spread_over_classes(int level, int levels, int classes) {
  if (levels < 2) return 0;
  return (2 * level * (classes - 1) + levels - 1) / (2 * (levels - 1));
}

std::uint8_t Priority::level_of(int traffic_class, int classes, Role role) {
  constexpr int kRoles = 4;
  return kRoles * spread_over_classes(traffic_class, classes, kLevels / kRoles) + static_cast<int>(role);
}

std::uint8_t Priority::level_of(Role role) { return level_of(traffic_class_of(role, 3), 3, role); }

int traffic_class_of(Role role, int classes) {
  return spread_over_classes(role == Role::blocking ? 0 : role == Role::bulk ? 2 : 1, 3, classes);
}

}  // namespace echelon
