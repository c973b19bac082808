#pragma once

#include <optional>

#include "nccl-plugin/telemetry/link_meters.h"

namespace echelon::plugin {

/// Tells a connection's meter how long its sends waited for the network, with few readings of the clock.
///
/// Sends that overlap are timed together. Of lone sends of one size, every seventh is timed, and stands for
/// the next six.
class SendTimer {
 public:
  explicit SendTimer(LinkMeter& meter) : meter_(meter) {}

  void on_accepted(std::size_t size);
  void on_done(std::size_t size);
  /// The time of the open sends is then the gate's as well as the network's, and is not counted.
  void on_held() { was_held_ = true; }

 private:
  struct Sample {
    std::size_t size = 0;
    Nanoseconds time{0};
    int uses_left = 0;
  };

  LinkMeter& meter_;
  std::size_t open_ = 0;
  std::uint64_t bytes_ = 0;           // Done since the latest reading.
  std::optional<Nanoseconds> since_;  // None while the sample stands for the one open send.
  Sample sample_;
  bool is_alone_ = false;
  bool was_held_ = false;
};

}  // namespace echelon::plugin
