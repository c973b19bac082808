#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace echelon::sim {

/// What one link's packets of one class take of the buffer of the switch that they enter, under PFC. Each
/// may have a part of what is free. Past that the link is paused, and its headroom takes what is still on its
/// way.
class IngressBuffer {
 public:
  enum class Verdict { kept, kept_and_paused, dropped };

  /// `free` is what is left of the switch's shared buffer.
  Verdict admit(std::int64_t bytes, std::int64_t headroom, std::int64_t& free) {
    if (!is_paused_ && shared_ + bytes <= free / kParts) {
      shared_ += bytes;
      free -= bytes;
      return Verdict::kept;
    }
    if (in_headroom_ + bytes > headroom) return Verdict::dropped;
    in_headroom_ += bytes;
    return std::exchange(is_paused_, true) ? Verdict::kept : Verdict::kept_and_paused;
  }

  /// True if the link may go on, which is `margin` below where it was paused.
  bool release(std::int64_t bytes, std::int64_t margin, std::int64_t& free) {
    const std::int64_t from_headroom = std::min(bytes, in_headroom_);
    in_headroom_ -= from_headroom;
    shared_ -= bytes - from_headroom;
    free += bytes - from_headroom;
    if (!is_paused_ || in_headroom_ > 0 || (shared_ > 0 && shared_ + margin > free / kParts)) return false;
    is_paused_ = false;
    return true;
  }

 private:
  static constexpr int kParts = 8;

  std::int64_t shared_ = 0;
  std::int64_t in_headroom_ = 0;
  bool is_paused_ = false;
};

}  // namespace echelon::sim
