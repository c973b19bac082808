#pragma once

#include <memory>

#include "power/model/slack_clocks.h"
#include "sim/calibrate/limit_curves.h"

namespace echelon::sim {

/// How a job really answers its pace, which the controller is not told. Lines join the points.
struct Response {
  struct Point {
    double pace;
    double seconds;
    double watts;  ///< Of a GPU.
  };

  std::vector<Point> points;  ///< By rising pace, up to 1.

  Point at(double pace) const;
};

struct Tenant {
  std::shared_ptr<const Response> response;
  std::shared_ptr<const Response> without_slack;
  double iterations = 0;
  std::optional<double> deadline;  ///< In seconds from its start.
};

/// GPUs that run jobs one after another.
struct Slot {
  int gpus = 1;
  double start = 0;
  double resting_watts = 0;
  std::vector<Tenant> queue;
};

/// A slot for each job. One with no `iterations` has those of an hour, or of the horizon.
std::vector<Slot> slots_of(const Scenario& scenario, const ClusterPower& power, double slowdown);
/// Slots of 1 to 8 GPUs, each of the kind of one list of curves. Each runs six workloads drawn from its list,
/// of 10 to 60 minutes at full speed, with deadlines of 1.05 to 1.5 times that.
std::vector<Slot> drawn_slots(const std::vector<std::vector<LimitCurve>>& kinds, int gpus,
                              std::uint64_t seed);
/// With every slot at full speed, in the mean over its queue.
double uncapped_watts(const std::vector<Slot>& slots);

struct Capping {
  enum class Rule {
    controller,
    equal_split  ///< Every busy GPU is held exactly to one share of the budget.
  };

  double budget = 0;
  double interval = 10;
  double noise = 0.02;  ///< The standard deviation of each step's speed, and of each GPU's power.
  std::uint64_t seed = 1;
};

struct CappedRun {
  std::size_t jobs = 0;
  std::size_t deadlines = 0;
  std::size_t missed = 0;
  double mean_stretch = 0;  ///< Of a job's time, over that at full speed.
  double joules = 0;
  double seconds = 0;
  /// These three are over the steps in which full speed would pass the budget, as shares of it.
  std::size_t binding_steps = 0;
  double tracking_error = 0;
  double worst_excess = 0;
  std::size_t steps_out_of_reach = 0;  ///< The lowest paces would pass it too.
  Seconds longest_decision{0};         ///< Wall-clock time.
};

/// Throws InputError for a run that would take too many steps.
CappedRun run_capped(const std::vector<Slot>& slots, const Capping& capping, Capping::Rule rule);

}  // namespace echelon::sim
