#pragma once

#include <algorithm>

#include "sim/packet/event_queue.h"
#include "workload/topology/fabric_rules.h"

namespace echelon::sim {

/// One queue pair's rate under DCQCN, as a share of its link's. Its timers are caught up with when it is
/// used. Once it is back at the link's rate it forgets all, so its next notification halves it.
class Dcqcn {
 public:
  Dcqcn(const DcqcnRules& rules, BitRate link) : rules_(rules), link_(link.bits_per_second) {}

  double share(Picoseconds now) {
    constexpr double kRecovered = 0.999;
    for (; increases_at_ <= now; ++stage_) {
      if (stage_ >= rules_.fast_recovery) {
        const BitRate step = stage_ == rules_.fast_recovery ? rules_.additive : rules_.hyper;
        target_ = std::min(target_ + step.bits_per_second / link_, 1.0);
      }
      share_ = (share_ + target_) / 2;
      increases_at_ = share_ < kRecovered ? increases_at_ + picoseconds_of(rules_.increase_interval) : kNever;
    }
    return increases_at_ == kNever ? 1 : share_;
  }

  /// Notifications are at least `decrease_interval` apart.
  void on_notification(Picoseconds now) {
    share(now);
    if (increases_at_ == kNever) {
      share_ = target_ = alpha_ = 1;
    } else {
      const double intervals = std::max(seconds_of(now - notified_at_) / rules_.alpha_interval.count(), 1.0);
      alpha_ = alpha_ * std::pow(1 - rules_.gain, intervals) + rules_.gain;
      // Decreases in a row keep the target from before the first.
      if (stage_ > 0) target_ = share_;
    }
    share_ = std::max(share_ * (1 - alpha_ / 2), std::min(rules_.least.bits_per_second / link_, 1.0));
    stage_ = 0;
    notified_at_ = now;
    increases_at_ = now + picoseconds_of(rules_.increase_interval);
  }

 private:
  const DcqcnRules& rules_;
  double link_;
  double share_ = 1;
  double target_ = 1;
  double alpha_ = 1;
  int stage_ = 0;  // Increases since the last decrease.
  Picoseconds notified_at_ = 0;
  Picoseconds increases_at_ = kNever;
};

}  // namespace echelon::sim
