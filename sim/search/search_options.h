#pragma once

#include "sim/engine/engine.h"

namespace echelon::sim {

/// Where a job stands when a search begins.
struct Standing {
  JobOrder order;
  bool is_free = true;      ///< Otherwise it keeps that order, and only competes.
  bool has_classes = true;  ///< Otherwise all of its traffic is in the last class.
};

struct SearchOptions {
  std::optional<int> classes = 1;  ///< As in Scheduling: absent for the fluid model.
  double floor = 0.9;              ///< Of each job's speed under fair sharing.
  double effort = 1;               ///< Scales the work done. At 0, only the starting points are tried.
  bool phases = true;              ///< Whether hosts' clocks may be relied on.
  std::function<void(double)> on_progress;
  /// By job, for jobs that are running. The search then starts from their orders, and does not count on when
  /// their iterations begin.
  std::vector<Standing> standing;

  bool is_free(int job) const { return standing.empty() || standing[job].is_free; }
  /// Undoes what the jobs' standing does not allow.
  Scheduling constrained(Scheduling scheduling) const {
    for (std::size_t job = 0; job < standing.size(); ++job) {
      if (!standing[job].is_free) {
        scheduling.orders[job] = standing[job].order;
      } else if (!standing[job].has_classes) {
        for (Service& service : scheduling.orders[job].services)
          service.traffic_class = classes.value_or(1) - 1;
      }
    }
    return scheduling;
  }
};

}  // namespace echelon::sim
