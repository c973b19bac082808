#pragma once

#include <mutex>

#include "scheduler/plan/plan_follower.h"
#include "scheduler/policy/decision.h"

namespace echelon::plugin {

/// The process's plan, from its file or from the coordinator. One that is not renewed expires, even if the
/// thread that would withdraw it is stuck. Thread-safe; of the sends, only those that open a slot take its
/// lock.
class ActivePlan {
 public:
  struct Match {
    bool is_in_force = false;
    std::optional<OperationFacts::Planned> planned;
    std::int32_t position = -1;
    Seconds offset{0};  ///< These three are as in PlanFollower::Match.
    std::uint8_t slot = 0;
    std::string ambiguity;
    bool is_in_step = true;  ///< As in PlanFollower.
  };

  /// `expires` is a reading of now().
  void follow(const Plan& plan, const JobPlan& job, int rank, Nanoseconds expires = Nanoseconds::max());
  void renew(Nanoseconds expires);
  void release();
  bool is_from_a_file() const { return is_from_a_file_; }

  /// For every operation as it is announced. Those that no plan can name, such as receives, are absent.
  Match match(const std::optional<SeenOperation>& operation, Nanoseconds time);
  void forget(CommunicatorId communicator);
  Measurement measurement();
  /// A send that is not admitted asks again.
  bool admits(std::uint8_t slot);

 private:
  std::mutex mutex_;
  PlanFollower follower_;
  Nanoseconds expires_{0};
  bool is_from_a_file_ = false;  // Set before any other thread starts.
  bool ranks_jobs_ = false;
  bool has_warned_ = false;
};

}  // namespace echelon::plugin
