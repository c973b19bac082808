#include "nccl-plugin/tags/throttle.h"

#include <utility>

#include "base/clock.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {
namespace {

/// A paced sender that was scheduled late may catch up by this much.
constexpr Nanoseconds kCatchUp = std::chrono::milliseconds(2);
constexpr Nanoseconds kLongestPause = std::chrono::seconds(1);

}  // namespace

void Throttle::follow(const Directive& directive) {
  const std::lock_guard lock(mutex_);
  if (!directive_ || directive_->cycle.period != directive.cycle.period) {
    slot_timer_.emplace(directive.cycle);
    busy_at_ = now().count();  // Sends so far were not watched.
    opens_at_ = 0;
  }
  slot_timer_->set_phase(directive.cycle.phase);
  directive_ = directive;
  lapses_ = now() + to_nanoseconds(directive.expires - time_of_day());
  nanoseconds_per_byte_ = directive.is_paced() ? 1e9 / directive.pace.bytes_per_second() : 0;
  silence_ = directive.takes_turns() ? to_nanoseconds(directive.silence).count() : 0;
}

void Throttle::release() {
  const std::lock_guard lock(mutex_);
  directive_.reset();
  nanoseconds_per_byte_ = 0;
  silence_ = opens_at_ = 0;
}

/// Returns its quarter, which is the first until a whole iteration has been seen.
std::size_t Throttle::count_in_its_iteration(const Tag& tag) {
  if (tag.iteration != iteration_) {
    bulk_of_the_last_iteration_ = iteration_ != 0 && tag.iteration != 0 ? bulk_so_far_ : 0;
    bulk_so_far_ = 0;
    iteration_ = tag.iteration;
  }
  return tag.role == Role::bulk ? quarter_of(bulk_so_far_++, bulk_of_the_last_iteration_) : 0;
}

void Throttle::apply(Tag& tag, Nanoseconds time) {
  const std::lock_guard lock(mutex_);
  const std::size_t quarter = count_in_its_iteration(tag);
  if (!directive_ || time > lapses_) return;
  tag.turn = 0;
  tag.is_throttled = tag.role != Role::blocking && (directive_->is_paced() || directive_->takes_turns());
  if (directive_->traffic_classes == 1) return;
  const int planned = directive_->class_of(tag.role, quarter);
  tag.traffic_class = spread_over_classes(planned, directive_->traffic_classes, traffic_classes_);
  tag.level = Priority::level_of(planned, directive_->traffic_classes, tag.role);
}

void Throttle::open_an_iteration(std::int64_t time) {
  const std::lock_guard lock(mutex_);
  // A ring that stalls is silent too, but not an iteration after the last opening.
  if (!directive_ || Nanoseconds{time - opens_at_} < directive_->cycle.period / 2) return;
  opens_at_ = time + to_nanoseconds(slot_timer_->hold(time_of_day())).count();
  if (slot_timer_->resting() && !std::exchange(has_warned_, true))
    log_warning(
        "this job's iterations do not fit the cluster plan's period, so it stops waiting for its turns");
}

bool Throttle::admits(const NicClock& paced_until) {
  const std::int64_t time = now().count();
  if (const std::int64_t silence = silence_; silence > 0) {
    if (open_sends_ == 0 && time - busy_at_ >= silence) open_an_iteration(time);
    busy_at_.store(time, std::memory_order_relaxed);
  }
  return time >= opens_at_ && (nanoseconds_per_byte_ == 0 || time >= paced_until);
}

void Throttle::on_accepted(NicClock& paced_until, std::size_t bytes) {
  ++open_sends_;
  const auto cost = static_cast<std::int64_t>(nanoseconds_per_byte_ * static_cast<double>(bytes));
  if (cost == 0) return;
  const std::int64_t earliest = (now() - kCatchUp).count();
  std::int64_t until = paced_until;
  while (!paced_until.compare_exchange_weak(
      until, std::max(until, earliest) + std::min(cost, kLongestPause.count()))) {
  }
}

void Throttle::on_finished() {
  busy_at_.store(now().count(), std::memory_order_relaxed);
  --open_sends_;
}

}  // namespace echelon::plugin
