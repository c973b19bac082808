#include "nccl-plugin/attribution/turnstile.h"

#include <utility>

#include "base/clock.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

bool Turnstile::admits(std::uint8_t turn) {
  const std::lock_guard lock(mutex_);
  // A stream that lags behind the others must not start a wait of its own.
  const int ahead = (turn - turn_ + kTurns) % kTurns;
  if (turn_ == 0 || (ahead > 0 && ahead < kTurns / 2)) {
    turn_ = turn;
    opens_ = now() + to_nanoseconds(slot_timer_.hold(time_of_day()));
    if (slot_timer_.resting() && !std::exchange(warned_, true))
      log_warning(
          "this job's iterations do not fit its plan's period, so it stops waiting for its turns. Plan it "
          "again.");
  }
  return now() >= opens_;
}

}  // namespace echelon::plugin
