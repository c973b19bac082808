#pragma once

#include <chrono>
#include <ctime>

#include "scheduler/base/units.h"

namespace echelon::plugin {

inline Nanoseconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }
/// On the same clock, but only as of its last tick, and several times as quick to read.
inline Nanoseconds roughly_now() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + Nanoseconds{time.tv_nsec};
}

inline Seconds time_of_day() { return std::chrono::system_clock::now().time_since_epoch(); }

inline Nanoseconds to_nanoseconds(Seconds time) { return std::chrono::duration_cast<Nanoseconds>(time); }

}  // namespace echelon::plugin
