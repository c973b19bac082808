#include "scheduler/plan/time_slots.h"

#include <algorithm>
#include <cmath>

namespace echelon {
namespace {

constexpr int kIterationsPerReview = 16;
constexpr int kMostFailuresCounted = 4;
constexpr double kMostLateness = 0.15;  // These two are in periods.
constexpr double kLongestMeanIteration = 1.2;
constexpr double kLargestHeldShare = 0.25;

}  // namespace

void SlotTimer::review(Seconds now) {
  const Seconds elapsed = now - review_began_;
  const bool fits =
      elapsed <= kLongestMeanIteration * reviewed_ * slots_.period && held_ <= kLargestHeldShare * elapsed;
  failures_ = fits ? 0 : std::min(failures_ + 1, kMostFailuresCounted);
  // One failure may be a checkpoint or an evaluation. Each further one makes the rest four times as long.
  if (failures_ > 1)
    rest_until_ = now + std::max(elapsed, reviewed_ * slots_.period) * (1 << 2 * (failures_ - 1));
  reviewed_ = 0;
}

Seconds SlotTimer::hold(Seconds now) {
  if (slots_.period <= Seconds{0} || slots_.period > TimeSlots::kLongestPeriod) return {};
  if (reviewed_ == kIterationsPerReview) review(now);
  if (rest_until_ && now < *rest_until_) return {};
  rest_until_.reset();
  if (reviewed_++ == 0) {
    review_began_ = now;
    held_ = {};
  }
  const double periods = (now - slots_.phase) / slots_.period;
  const double lateness = periods - std::floor(periods);
  if (lateness <= kMostLateness) return {};
  const Seconds early = (1 - lateness) * slots_.period;
  held_ += early;
  return early;
}

}  // namespace echelon
