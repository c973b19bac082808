#pragma once

// The one place where an operation gets its priority. The plugin and the simulator both call it.

#include <array>
#include <optional>

#include "scheduler/learn/schedule.h"
#include "scheduler/policy/rule.h"

namespace echelon {

/// Where a priority comes from. With `off`, a send passes the gate unordered.
enum class Source : std::uint8_t { inferred, hint, plan, learned, off };

constexpr std::string_view name_of(Source source) {
  return std::array{"inferred", "hint", "plan", "learned", "off"}.at(static_cast<std::size_t>(source));
}

/// What holds for all of a process's operations.
struct Ordering {
  bool is_on = true;
  const Rule* rule = nullptr;
  int traffic_classes = 1;
  std::uint32_t scope = 0;  ///< As in Priority.
};

/// What is known of one operation.
struct OperationFacts {
  struct Planned {
    Seconds deadline;
    int traffic_class;
    int classes;      ///< Those that the plan was made for.
    bool ranks_jobs;  ///< Its classes also say how jobs and processes stand to each other.
  };

  Operation operation = Operation::unknown;
  Bytes size;  ///< As in Rule::Subject.
  Role role = Role::unknown;
  bool is_role_hinted = false;
  /// What the trials allow in this iteration. Absent where an order needs no evidence.
  std::optional<Mode> allowed;
  bool has_a_plan = false;  ///< The job has one, though it may not cover this operation.
  std::optional<Seconds> hinted_deadline;
  std::optional<Planned> planned;
  std::optional<Seconds> learned_deadline;
};

struct Decision {
  Priority priority;
  int traffic_class = 0;
  Source source = Source::off;
};

/// Each column goes by the first row that applies and has an entry.
///
///   If                              Deadline and source   Traffic class   Level
///   ordering is off                 that of bulk; off     the last        that of bulk
///   the trials allow no order       (source: off)         the last
///   a hint gives a deadline         the hint's
///   the plan covers it              the plan's            the plan's      by the plan's class
///   the trials allow a learned one  the learned one
///   trials run, with no plan                              the last
///   the policy is a rule            the rule's            the rule's      the rule's
///   otherwise                       by its role           by its role     by its role
///
/// Only a plan can know what a higher class would cost other jobs, so trials alone never give one.
Decision decide(const Ordering& ordering, const OperationFacts& facts);

}  // namespace echelon
