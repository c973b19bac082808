#include "nccl-plugin/tags/active_plan.h"

#include <utility>

#include "base/clock.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

void ActivePlan::follow(const Plan& plan, const JobPlan& job, int rank, Nanoseconds expires) {
  const std::lock_guard lock(mutex_);
  follower_.follow(plan, job, rank);
  expires_ = expires;
  if (expires == Nanoseconds::max()) is_from_a_file_ = true;
  ranks_jobs_ = plan.traffic_classes > 1 || plan.jobs.size() > 1;
}

void ActivePlan::renew(Nanoseconds expires) {
  const std::lock_guard lock(mutex_);
  expires_ = expires;
}

void ActivePlan::release() {
  const std::lock_guard lock(mutex_);
  if (!is_from_a_file_) follower_.release();
}

ActivePlan::Match ActivePlan::match(const std::optional<SeenOperation>& operation, Nanoseconds time) {
  const std::lock_guard lock(mutex_);
  auto [step, ambiguity, offset, slot] =
      operation ? follower_.match(*operation, time) : PlanFollower::Match{};
  if (!follower_.is_in_force() || time > expires_) return {};
  if (step == nullptr)
    return {.is_in_force = true,
            .offset = offset,
            .ambiguity = std::move(ambiguity),
            .is_in_step = follower_.is_in_step()};
  return {true,
          {{offset + step->deadline, step->traffic_class, follower_.classes(), ranks_jobs_}},
          static_cast<std::int32_t>(step->position),
          offset,
          slot,
          "",
          follower_.is_in_step()};
}

void ActivePlan::forget(CommunicatorId communicator) {
  const std::lock_guard lock(mutex_);
  follower_.forget(communicator);
}

Measurement ActivePlan::measurement() {
  const std::lock_guard lock(mutex_);
  return follower_.measurement();
}

bool ActivePlan::admits(std::uint8_t slot) {
  const std::lock_guard lock(mutex_);
  const Nanoseconds time = now();
  if (time > expires_) return true;
  const bool is_admitted = follower_.admits(slot, time, time_of_day());
  if (follower_.is_resting() && !std::exchange(has_warned_, true))
    log_warning("this job's iterations do not fit its plan's period, so it stops waiting for its time slots");
  return is_admitted;
}

}  // namespace echelon::plugin
