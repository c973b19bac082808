#pragma once

#include <chrono>
#include <ctime>

#include "base/units.h"

namespace echelon {

inline Nanoseconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }
/// The gates' clock. They measure rates to a fraction of a percent, and NTP may slew now() by far more.
inline Nanoseconds gate_time() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_RAW, &time);
  return std::chrono::seconds(time.tv_sec) + Nanoseconds{time.tv_nsec};
}

inline Seconds time_of_day() { return std::chrono::system_clock::now().time_since_epoch(); }

inline Nanoseconds to_nanoseconds(Seconds time) { return std::chrono::duration_cast<Nanoseconds>(time); }

}  // namespace echelon
