#pragma once

#include <optional>
#include <vector>

#include "scheduler/plan/time_slots.h"
#include "scheduler/policy/decision.h"
#include "workload/timeline/timeline.h"

namespace echelon {

/// How one transfer is served. The plugin enforces the deadline and the class. Only the fluid model can
/// share by weight.
struct Service {
  Seconds deadline{0};  ///< From the iteration's start.
  float weight = 1;
  std::uint16_t traffic_class = 0;
  bool opens_slot = false;  ///< It waits for the job's time slot, if it has any.
};

/// A job's plan by its graph's tasks, as the simulator runs it. planner.h converts both ways.
struct JobOrder {
  std::vector<Service> services;  ///< By task.
  std::optional<TimeSlots> slots;
  bool by_deadline =
      false;  ///< In the fluid model: every link goes by deadline, on one clock, instead of by class.

  /// Whether a gate would tell any two of its tasks apart.
  bool orders_anything() const;

  /// All transfers alike, so that nothing is ordered.
  static JobOrder fair(const Timeline& timeline, int traffic_class = 0);
  /// As the plugin would serve them. Tasks with no decision are not ordered.
  static JobOrder of(const std::vector<std::optional<Decision>>& decisions);
  /// A deadline is the latest finish that does not lengthen the uncontended iteration. Class k holds
  /// the transfers that could run at 1/2^k of their speed and still meet it.
  static JobOrder by_slack(const Timeline& timeline, int classes);
};

}  // namespace echelon
