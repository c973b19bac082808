#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "base/units.h"

namespace echelon::plugin {

/// Says when to record that no operation is ending: after a pause that the job does not usually make, and
/// then ever less often.
class StallWatch {
 public:
  explicit StallWatch(Nanoseconds now) : quiet_since_(now) {}

  /// `latest_end` is called only if a stall is possible. Returns the stall's length so far, or zero when it
  /// ends.
  template <typename LatestEnd>
  std::optional<Seconds> look(Nanoseconds now, Seconds iteration, LatestEnd latest_end) {
    constexpr Seconds kShortest{1};
    constexpr Seconds kLongestUsual{30};
    constexpr double kGrowth = 1.25;
    // Pauses at the start differ from rank to rank, and would make some record a hang much later than others.
    if (iteration > Seconds{0} && !std::exchange(has_repeated_, true)) longest_ = {};
    const Seconds unusual = std::max({kShortest, 2 * iteration, std::min(longest_, kLongestUsual)});
    if (now - quiet_since_ < unusual && !is_stalled()) return std::nullopt;
    if (const Nanoseconds end = latest_end(); end > quiet_since_) {
      if (is_stalled()) longest_ = std::max(longest_, kGrowth * reported_);
      quiet_since_ = end;
      return std::exchange(reported_, {}) > Seconds{0} ? std::optional(Seconds{0}) : std::nullopt;
    }
    if (now - quiet_since_ < kGrowth * reported_) return std::nullopt;
    return reported_ = now - quiet_since_;
  }

 private:
  bool is_stalled() const { return reported_ > Seconds{0}; }

  Nanoseconds quiet_since_;
  Seconds reported_{0};
  Seconds longest_{0};
  bool has_repeated_ = false;
};

}  // namespace echelon::plugin
