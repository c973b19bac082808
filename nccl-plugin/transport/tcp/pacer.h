#pragma once

#include <algorithm>
#include <mutex>

#include "base/clock.h"

namespace echelon::plugin {

/// Imitates a link of a given rate, which its busy sockets share in turn. Thread-safe.
class Pacer {
 public:
  static constexpr std::size_t kTurnBytes = 32 * 1024;

  explicit Pacer(BitRate rate) : rate_(rate) {}

  /// Books the link's next free turn and returns when the bytes may be written.
  Nanoseconds book(std::size_t bytes) {
    // A writer that was scheduled late may catch up by this much.
    constexpr Nanoseconds kCatchUp = std::chrono::milliseconds(2);
    const std::lock_guard lock(mutex_);
    free_at_ = std::max(free_at_, now() - kCatchUp) + to_nanoseconds(Bytes{bytes} / rate_);
    return free_at_;
  }

 private:
  const BitRate rate_;
  std::mutex mutex_;
  Nanoseconds free_at_{0};
};

}  // namespace echelon::plugin
