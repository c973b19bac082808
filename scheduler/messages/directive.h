#pragma once

#include <array>
#include <string>

#include "scheduler/operation/priority.h"
#include "scheduler/plan/time_slots.h"

namespace echelon {

/// One job's part in the cluster's plan. It says how the job stands to others; the order within the job stays
/// with its own processes.
struct Directive {
  static constexpr int kVersion = 1;
  /// The agent puts it beside each report of the job, with this in place of that one's extension.
  static constexpr std::string_view kExtension = ".directive";

  std::string job;
  int traffic_classes = 1;       ///< With one, the job keeps its own.
  std::array<int, 4> classes{};  ///< By Role.
  /// How many classes earlier bulk operations go, in each quarter of an iteration's. A job that is nearly
  /// through then gets out of the others' way. The first is 0.
  std::array<int, 4> haste{};
  /// Below 1, each process sends what is not blocking at this share of a NIC's rate, which is `pace`.
  double weight = 1;
  BitRate pace;
  /// With a period, the job takes turns. An iteration opens with the first send that is not blocking after
  /// `silence` without one.
  TimeSlots cycle;
  Seconds silence{0};
  Seconds expires{0};  ///< A time of day, which the agent sets.

  int class_of(Role role) const { return classes.at(static_cast<std::size_t>(role)); }
  /// `quarter` is a quarter_of().
  int class_of(Role role, std::size_t quarter) const {
    return class_of(role) - (role == Role::bulk ? haste.at(quarter) : 0);
  }
  bool hastens() const { return haste != decltype(haste){}; }
  bool takes_turns() const { return cycle.period > Seconds{0}; }
  bool is_paced() const { return weight < 1; }
};

/// Of an iteration's `count` bulk operations on a rank. One that was not expected counts as the first.
constexpr std::size_t quarter_of(std::size_t index, std::size_t count) {
  return index < count ? 4 * index / count : 0;
}

/// A line of JSON, and a line with its checksum.
std::string serialize(const Directive& directive);
/// Throws InputError with no place. Every value in the result is within its range.
Directive parse_directive(std::string_view text);
/// For logs.
std::string describe(const Directive& directive);

}  // namespace echelon
