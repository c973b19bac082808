#pragma once

#include <optional>
#include <vector>

#include "scheduler/plan/time_slots.h"
#include "workload/timeline/timeline.h"

namespace echelon {

/// How one transfer is served. The plugin enforces the deadline and the class. Only the fluid model can
/// share by weight; to the plugin, a weight below 1 is a pace, as a share of the NIC's rate.
struct Service {
  Seconds deadline{0};  ///< From the iteration's start.
  float weight = 1;
  std::uint16_t traffic_class = 0;
  bool opens_cycle = false;  ///< It waits for the job's cycle, if there is one.
};

/// What a plan decides about one job.
struct JobOrder {
  std::vector<Service> services;  ///< By task.
  std::optional<TimeSlots> cycle;
  bool by_deadline =
      false;  ///< In the fluid model: every link goes by deadline, on one clock, instead of by class.

  /// All transfers alike, so that nothing is ordered.
  static JobOrder fair(const Timeline& timeline);
  /// A deadline is the latest finish that does not lengthen the uncontended iteration. Class k holds
  /// the transfers that could run at 1/2^k of their speed and still meet it.
  static JobOrder by_slack(const Timeline& timeline, int classes);
};

}  // namespace echelon
