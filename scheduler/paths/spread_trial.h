#pragma once

#include <cstdint>
#include <optional>

#include "base/units.h"

namespace echelon {

/// What is known of the network between two NICs.
enum class Fabric : std::uint8_t {
  one_path,  ///< One switch, or switches that choose the path themselves.
  unknown,   ///< As on RoCE, whose congestion control also slows each queue pair on its own.
  hashed     ///< Routers lie between them.
};

/// A leaf is one router, and a second leaf may be reached in several ways.
constexpr Fabric fabric_with(int routers) { return routers >= 2 ? Fabric::hashed : Fabric::one_path; }

/// Decides whether a connection should spread over several paths, from what its NIC delivers while the
/// connection is busy. It tries when that falls short of the NIC's rate, and stays only if the rate bears it
/// out. Reads no clock.
class SpreadTrial {
 public:
  /// A virtual NIC may claim any rate.
  SpreadTrial(BitRate nominal, bool is_true)
      : nominal_(nominal.bytes_per_second() / 1e9), is_nominal_true_(is_true) {}

  /// A kernel's measure of it, which overstates a near peer's, and so counts only for one at another site.
  void set_round_trip(Seconds shortest) { round_trip_ = shortest; }
  Seconds round_trip() const { return round_trip_; }
  bool is_far() const { return round_trip_ > std::chrono::microseconds(400); }

  /// `own` bytes have arrived since the last call, and `delivered` is the NIC's count so far. `was_busy` says
  /// that the connection has had bytes in flight ever since that call.
  void observe(std::uint64_t own, std::uint64_t delivered, bool was_busy, Fabric fabric, Nanoseconds now);
  /// The connection's part of what the NIC delivered lately.
  double share() const { return share_; }
  BitRate own_rate() const { return {8e9 * rate_ * share_}; }
  bool spreads() const { return spreads_; }
  /// A trial is not judged before this, unless it takes very long.
  void on_all_opened() { is_opening_ = false; }
  /// For a connection that could get no further path.
  void give_up();
  /// True now and then, ever more seldom, while spreading still falls short.
  bool take_a_wish_for_another_path();

  /// Whether a connection with that `share` is one of so many that on RoCE it spreads only if its NIC falls
  /// far short.
  static constexpr bool is_one_of_many(double share) { return share < 0.2; }

 private:
  void take(double rate, double share, Fabric fabric, Nanoseconds now);
  bool wants_a_trial(Fabric fabric) const;
  void set_spreading(bool spreads);
  bool falls_short() const;

  const double nominal_;  // Rates are in bytes a nanosecond.
  const bool is_nominal_true_;
  Seconds round_trip_{0};
  bool spreads_ = false;
  double rate_ = 0;  // Smoothed.
  double on_one_path_ = 0;
  double on_many_ = 0;  // When it last ceased to spread.
  double share_ = 1;
  int samples_ = 0;  // These two count from when it last began or ceased to spread.
  Nanoseconds busy_for_{0};
  Nanoseconds began_at_{0};
  Nanoseconds wait_{0};  // Before a trial, in busy time.
  Nanoseconds next_replacement_{0};
  bool is_opening_ = false;

  std::uint64_t delivered_ = 0;
  Nanoseconds observed_at_{0};
  Nanoseconds busy_at_{0};
  double sample_bytes_ = 0;
  double sample_own_ = 0;
  Nanoseconds sample_time_{0};
};

}  // namespace echelon
