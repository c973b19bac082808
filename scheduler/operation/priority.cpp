#include "scheduler/operation/priority.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace echelon {
namespace {

constexpr std::int64_t kLatestDeadline = std::int64_t{1} << 62;

}  // namespace

Operation operation_of(TransferKind kind) {
  constexpr std::array kOperations{Operation::send,          Operation::allreduce, Operation::allgather,
                                   Operation::reducescatter, Operation::send,      Operation::broadcast,
                                   Operation::reduce};
  return kOperations.at(static_cast<std::size_t>(kind));
}

Role infer_role(Operation operation, Bytes size) {
  if (operation == Operation::unknown) return Role::unknown;
  if (operation == Operation::send || operation == Operation::receive) return Role::blocking;
  if (size <= kLargestBlockingCollective) return Role::blocking;
  return operation == Operation::allgather || operation == Operation::broadcast ? Role::gather : Role::bulk;
}

std::string_view name_of(Operation operation) {
  constexpr std::array kNames{"unknown",   "send",          "receive",   "allreduce",
                              "allgather", "reducescatter", "broadcast", "reduce"};
  return kNames.at(static_cast<std::size_t>(operation));
}

std::string_view name_of(Role role) {
  constexpr std::array kNames{"blocking", "gather", "unknown", "bulk"};
  return kNames.at(static_cast<std::size_t>(role));
}

Deadline Deadline::of(Role role) {
  return {role == Role::blocking ? -1 : kLatestDeadline + static_cast<int>(role)};
}

Deadline Deadline::of(Seconds deadline) {
  return {std::llround(std::clamp(deadline.count() * 1e9, 0.0, static_cast<double>(kLatestDeadline)))};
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
