#pragma once

#include <deque>
#include <optional>
#include <string>

#include "base/units.h"

namespace echelon::cluster {

/// A host's estimate of the coordinator's clock, which phases are given by, so hosts need no common one.
///
/// The coordinator publishes its time in heartbeats. A heartbeat can only come late, so the earliest of the
/// recent ones is the best guide. Reads no clock: `now` is the host's monotonic one.
class CoordinatorClock {
 public:
  static constexpr Seconds kInterval{2};
  /// How long a heartbeat vouches for the plans. It outlasts a change of coordinator.
  static constexpr Seconds kValidity{15};

  static std::string heartbeat(const std::string& coordinator, Seconds its_time);
  /// Ignores what is not a heartbeat.
  void hear(std::string_view heartbeat, Seconds now);

  /// The coordinator's time minus ours; absent until a heartbeat has come.
  std::optional<Seconds> offset() const;
  /// How far apart the two earliest heartbeats were. Absent until there are two.
  std::optional<Seconds> scatter() const;
  Seconds plans_expire_at() const { return offsets_.empty() ? Seconds{0} : latest_ - *offset() + kValidity; }

 private:
  std::string coordinator_;
  std::deque<Seconds> offsets_;
  Seconds latest_{0};
};

}  // namespace echelon::cluster
