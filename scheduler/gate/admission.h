#pragma once

// The gate's rule. It has no state and reads no clock.
//
// Posted bytes cannot be recalled, so an urgent send waits for whatever is queued at the NIC. The rule keeps
// that queue to a window, and keeps room in the window for the bytes that come first. It never refuses an
// empty NIC, and takes the queue to drain by time. So a far, slow or paused peer cannot idle the link.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "base/units.h"

namespace echelon {

struct GateConfig {
  std::optional<Bytes> least_window;
  Bytes most_window{64 << 20};
  double floor_share = 0.02;  ///< Of the NIC, for each communicator that is waiting.
  Nanoseconds longest_hold = std::chrono::milliseconds(100);
};

/// In nanoseconds. Credits and acknowledgements wait behind what the opposite direction has queued.
constexpr double kShortWait = 1.5e6;

/// What is known of a NIC at one moment. Sizes are in bytes and times in nanoseconds.
struct NicLoad {
  double rate;           ///< Of its link, in bytes a nanosecond.
  double busy_for;       ///< How long the link still needs, at that rate, for what was posted.
  double in_flight;      ///< Posted, and not yet known to have arrived.
  double poll_interval;  ///< How long a waiting thread may take to ask again.

  /// The clock and the acknowledgements each give an upper bound.
  constexpr double queued() const { return std::max(0.0, std::min(busy_for * rate, in_flight)); }
  /// Just enough to keep the link busy until the next poll.
  constexpr double window(const GateConfig& config) const {
    const double least = config.least_window ? static_cast<double>(config.least_window->count)
                                             : std::clamp<double>(kShortWait * rate, 32 << 10, 128 << 10);
    return std::min(std::max(poll_interval * rate, least), static_cast<double>(config.most_window.count));
  }
};

/// Whether a chunk may be posted, when waiting connections that come first have claimed `ahead` bytes.
constexpr bool admits(double queued, double ahead, double window) {
  return queued == 0 || queued + ahead < window;
}

/// The size to cut messages to. A chunk overshoots the window, so it is a small part of it.
constexpr std::uint64_t chunk_size(double window, double rate) {
  constexpr std::uint64_t kAlignment = 4096;  // LL128's flags rely on it.
  constexpr std::uint64_t kSmallest = 8 << 10;
  constexpr std::uint64_t kLargest = 256 << 10;
  const auto wanted = static_cast<std::int64_t>(std::min(window / 4, kShortWait * rate));
  return std::clamp(wanted / kAlignment * kAlignment, kSmallest, kLargest);
}

/// The poll interval to allow for, after a waiting thread took `gap` to ask again. It settles where the
/// longer gaps leave the link idle for 0.2% of the time, and one long pause moves it little.
constexpr double next_poll_interval(double interval, double gap) {
  constexpr double kShortest = 10e3;
  constexpr double kDecay = 0.001;
  const double grown = interval + std::clamp(gap - interval, 0.0, interval) / 2;
  return std::max(grown - kDecay * std::min(gap, 2 * interval), kShortest);
}

}  // namespace echelon
