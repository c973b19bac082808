#pragma once

#include <chrono>

#include "scheduler/base/units.h"

namespace echelon::plugin {

inline Nanoseconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }
inline Nanoseconds to_nanoseconds(Seconds time) { return std::chrono::duration_cast<Nanoseconds>(time); }

}  // namespace echelon::plugin
