#include "nccl-plugin/telemetry/send_timer.h"

#include <utility>

#include "base/clock.h"

namespace echelon::plugin {

void SendTimer::on_accepted(std::size_t size) {
  is_alone_ = open_++ == 0;
  if (is_alone_ && size == sample_.size && sample_.uses_left > 0) {
    --sample_.uses_left;
  } else if (!since_) {
    since_ = now();
  }
}

void SendTimer::on_done(std::size_t size) {
  constexpr std::uint64_t kBetweenReadings = 8 << 20;
  constexpr int kUsesOfASample = 6;  // Seven in all, as operations tend to have a power of two of sends.
  bytes_ += size;
  if (--open_ > 0 && bytes_ < kBetweenReadings) return;

  Nanoseconds busy = sample_.time;
  if (since_) {
    const Nanoseconds time = now();
    busy = time - *since_;
    since_ = open_ > 0 ? std::optional(time) : std::nullopt;
    sample_ = {size, busy, is_alone_ && !was_held_ ? kUsesOfASample : 0};
  }
  if (!std::exchange(was_held_, false)) meter_.on_delivered(bytes_, busy);
  bytes_ = 0;
}

}  // namespace echelon::plugin
