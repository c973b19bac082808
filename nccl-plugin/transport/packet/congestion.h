#pragma once

#include <array>
#include <cstdint>

#include "base/units.h"
#include "nccl-plugin/transport/packet/packets.h"

namespace echelon::plugin {

/// By how much all of a round's delays exceed the least of the last 10 to 20 s.
class StandingQueue {
 public:
  void record(Nanoseconds delay, Nanoseconds now);
  Nanoseconds end_round();

 private:
  std::array<Nanoseconds, 2> least_{Nanoseconds::max(), Nanoseconds::max()};  // This epoch and the last.
  Nanoseconds epoch_began_{0};
  Nanoseconds least_in_round_ = Nanoseconds::max();
};

/// How many packets a flow may have in flight, decided once a round trip.
///
/// It shrinks for ECN marks, for a standing queue, and for heavy loss. Light loss is taken for a bad link,
/// and only repaired: a flow that halved for it could not fill a link that loses one packet in a hundred.
class CongestionWindow {
 public:
  static constexpr std::uint32_t kLargest = 2048;

  std::uint32_t packets() const { return static_cast<std::uint32_t>(window_); }
  /// How long to wait for an acknowledgement before probing.
  Nanoseconds probe_timeout() const;
  /// After this long, a packet that a later one has passed is lost.
  Nanoseconds reordering_limit() const { return std::max(smoothed_, latest_) * 9 / 8; }

  /// `arrival` is a stamp of the peer's clock.
  void on_round_trip(Nanoseconds sent, std::uint16_t arrival, Nanoseconds now);
  void on_delivered(std::uint32_t packets, std::uint32_t marked);
  void on_lost() { ++lost_; }
  void on_window_full() { was_full_ = true; }
  /// A flow of small messages, such as credits, did not build the queue that it meets.
  void on_large_message() { was_bulky_ = true; }
  void end_round();
  /// Several probes have gone unanswered.
  void on_outage();

 private:
  double window_ = 32;
  bool is_starting_ = true;

  Nanoseconds smoothed_{0};
  Nanoseconds variation_{0};
  Nanoseconds latest_{0};
  Nanoseconds way_out_{0};  // The latest packet's time to the peer, plus whatever their clocks differ by.
  StandingQueue on_the_way_out_;
  StandingQueue in_the_round_trip_;

  std::uint32_t delivered_in_round_ = 0;
  std::uint32_t marked_ = 0;
  bool was_full_ = false;
  bool was_bulky_ = false;
  std::uint32_t delivered_ = 0;  // These two are over the last few hundred packets.
  std::uint32_t lost_ = 0;
};

}  // namespace echelon::plugin
