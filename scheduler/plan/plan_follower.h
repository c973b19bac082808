#pragma once

#include <array>

#include "scheduler/plan/plan_matcher.h"
#include "scheduler/plan/time_slots.h"

namespace echelon {

/// How long a rank's iterations have taken under one plan.
struct Measurement {
  std::uint64_t plan = 0;
  std::uint64_t iterations = 0;
  Seconds mean{0};

  friend bool operator==(const Measurement&, const Measurement&) = default;
};

/// Keeps one rank to its plan, which may come, change or go at any operation. Deadlines grow from iteration
/// to iteration, and from plan to plan. Reads no clock. Not thread-safe.
class PlanFollower {
 public:
  struct Match {
    const PlanMatcher::Step* step = nullptr;  ///< Null if no plan in force covers the operation.
    std::string ambiguity;                    ///< As in PlanMatcher::Result.
    Seconds offset{0};                        ///< Where this iteration's deadlines count from.
    /// Above 0, the operation waits for its job's time slot. It counts iterations, from 1 to 255 and round.
    std::uint8_t slot = 0;
  };

  /// `job` is one of the plan's. Its slots go by the time of day.
  void follow(const Plan& plan, const JobPlan& job, int rank);
  void release();
  bool is_in_force() const { return matcher_ && !is_control_; }
  int classes() const { return classes_; }
  /// Every iteration since the job's start has been whole, so its other processes have the same offsets.
  bool is_in_step() const { return is_in_step_; }

  /// For every operation as it is enqueued, with or without a plan.
  Match match(const SeenOperation& operation, Seconds now);
  void forget(CommunicatorId communicator);
  const Measurement& measurement() const { return measurement_; }

  /// The first call with a new slot starts its wait. That runs on `now`, a monotonic clock, so it ends within
  /// a period even if the time of day is set.
  bool admits(std::uint8_t slot, Seconds now, Seconds time_of_day);
  /// The iterations do not fit the period, so nothing is held for a while.
  bool is_resting() const { return timer_ && timer_->resting(); }

 private:
  struct Count {
    std::uint32_t signature = 0;
    std::uint32_t operations = 0;
  };

  std::uint32_t count(const SeenOperation& operation);
  void begin_iteration(Seconds now);
  void time(Seconds iteration);
  void restart_the_measurement(std::uint64_t plan);

  std::optional<PlanMatcher> matcher_;
  int classes_ = 1;
  bool is_control_ = false;
  std::array<Count, 4096> counts_{};
  bool has_begun_ = false;
  bool is_in_step_ = true;
  bool was_whole_ = true;  // The previous iteration had all the steps that any has had, once each.
  std::size_t most_steps_ = 0;
  std::uint64_t iterations_ = 0;
  Seconds offset_{0};
  Seconds span_{0};  // Of the plan that the present iteration began under.

  std::optional<SlotTimer> timer_;
  int slot_ = 0;
  Seconds opens_{0};

  Measurement measurement_;
  std::uint64_t whole_ = 0;  // Iterations, under this plan.
  Seconds latest_start_{0};
  Seconds total_{0};
  Seconds longest_{0};
};

}  // namespace echelon
