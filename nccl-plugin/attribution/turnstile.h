#pragma once

#include <cstdint>
#include <mutex>

#include "scheduler/plan/time_slots.h"

namespace echelon::plugin {

/// Keeps a job to its cycle, by the time of day. The wait itself runs on the monotonic clock, so it
/// ends within a period even if the time of day is set. Thread-safe.
class Turnstile {
 public:
  explicit Turnstile(const TimeSlots& cycle) : slot_timer_(cycle) {}

  /// The Tag::turn of an iteration, counted from 1.
  static std::uint8_t turn_of(std::uint32_t iteration) { return (iteration - 1) % kTurns + 1; }
  /// The first call with a new turn starts its wait.
  bool admits(std::uint8_t turn);

 private:
  static constexpr int kTurns = 255;

  std::mutex mutex_;
  SlotTimer slot_timer_;
  int turn_ = 0;
  Nanoseconds opens_{0};
  bool warned_ = false;
};

}  // namespace echelon::plugin
