#include "scheduler/plan/plan_follower.h"

#include <utility>

#include "base/hash.h"

namespace echelon {
namespace {

constexpr int kSlotNumbers = 255;
/// Iterations that are not timed, as the neighbours take the plan up and the jobs fall into step.
constexpr std::uint64_t kSettlingIterations = 4;

}  // namespace

void PlanFollower::follow(const Plan& plan, const JobPlan& job, int rank) {
  if (job.transfers.empty()) return release();
  // The same plan comes again when only its phase has moved.
  if (!matcher_ || plan.id != measurement_.plan) {
    matcher_.emplace(job, rank, has_begun_);
    most_steps_ = 0;
    restart_the_measurement(plan.id);
  }
  classes_ = plan.traffic_classes;
  is_control_ = plan.is_control;
  if (is_control_ || job.period <= Seconds{0}) return timer_.reset();
  if (!timer_ || timer_->period() != job.period) {
    timer_.emplace(TimeSlots{job.period});
    opens_ = {};
  }
  timer_->set_phase(job.phase);
}

void PlanFollower::release() {
  matcher_.reset();
  timer_.reset();
}

/// Returns how many came before. The first signatures keep their places, so sizes that vary cannot spoil
/// them.
std::uint32_t PlanFollower::count(const SeenOperation& operation) {
  constexpr std::size_t kProbes = 4;
  const std::uint64_t hash =
      mix(mix(mix(operation.communicator, operation.peer), static_cast<int>(operation.kind)),
          operation.size.count);
  for (std::size_t probe = 0; probe < kProbes; ++probe) {
    Count& count = counts_[(hash + probe) % counts_.size()];
    if (count.operations == 0) count.signature = hash >> 32;
    if (count.signature == hash >> 32) return count.operations++;
  }
  return 0;
}

void PlanFollower::restart_the_measurement(std::uint64_t plan) {
  measurement_ = {plan};
  whole_ = 0;
  total_ = longest_ = {};
}

void PlanFollower::time(Seconds iteration) {
  if (++whole_ <= kSettlingIterations) return;
  total_ += iteration;
  // The longest is left out, as it may hold a checkpoint.
  longest_ = std::max(longest_, iteration);
  measurement_.iterations = whole_ - kSettlingIterations - 1;
  if (measurement_.iterations > 0) measurement_.mean = (total_ - longest_) / measurement_.iterations;
}

/// An evaluation's batches open like iterations. They must neither be timed nor each wait for a slot.
void PlanFollower::begin_iteration(Seconds now) {
  ++iterations_;
  offset_ += std::exchange(span_, matcher_->span());
  const Seconds length = now - std::exchange(latest_start_, now);
  was_whole_ = true;
  if (matcher_->iteration() == 1) return;
  const std::size_t steps = matcher_->steps_in_the_previous();
  if (steps > most_steps_) {
    is_in_step_ = is_in_step_ && most_steps_ == 0;
    most_steps_ = steps;
    restart_the_measurement(measurement_.plan);
  }
  was_whole_ = steps > 0 && steps == most_steps_;
  is_in_step_ = is_in_step_ && was_whole_;
  if (was_whole_) time(length);
}

PlanFollower::Match PlanFollower::match(const SeenOperation& operation, Seconds now) {
  const std::uint32_t earlier = count(operation);
  has_begun_ = true;
  if (!matcher_) return {};
  const std::uint64_t before = matcher_->iteration();
  auto [step, ambiguity] = matcher_->match(operation, earlier);
  if (matcher_->iteration() != before) begin_iteration(now);
  if (is_control_) return {};
  const bool waits = step != nullptr && step->opens_slot && timer_ && was_whole_;
  return {step, std::move(ambiguity), offset_,
          static_cast<std::uint8_t>(waits ? iterations_ % kSlotNumbers + 1 : 0)};
}

void PlanFollower::forget(CommunicatorId communicator) {
  if (matcher_) matcher_->forget(communicator);
}

bool PlanFollower::admits(std::uint8_t slot, Seconds now, Seconds time_of_day) {
  if (!timer_) return true;
  // A stream that lags behind the others must not start a wait of its own.
  const int ahead = (slot - slot_ + kSlotNumbers) % kSlotNumbers;
  if (opens_ == Seconds{0} || (ahead > 0 && ahead < kSlotNumbers / 2)) {
    slot_ = slot;
    opens_ = now + timer_->hold(time_of_day);
  }
  return now >= opens_;
}

}  // namespace echelon
