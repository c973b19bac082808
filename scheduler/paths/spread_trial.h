#pragma once

#include <cstdint>
#include <optional>

#include "base/units.h"

namespace echelon {

/// What is known of the network between two NICs.
enum class Fabric : std::uint8_t {
  one_path,  ///< One switch, or switches that choose the path themselves.
  unknown,
  hashed  ///< Routers lie between them.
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

  /// `own` bytes have arrived since the last call, and `delivered` is the NIC's count so far. `was_busy` says
  /// that the connection has had bytes in flight ever since that call.
  void observe(std::uint64_t own, std::uint64_t delivered, bool was_busy, Fabric fabric, Nanoseconds now);
  /// The connection's part of what the NIC delivered in the latest sample.
  double share() const { return share_; }
  bool spreads() const { return spreads_; }
  /// For a connection that could get no further path.
  void give_up();
  /// True now and then, ever more seldom, while spreading still falls short.
  bool take_a_wish_for_another_path();

 private:
  void take(double rate, Fabric fabric, Nanoseconds now);
 void set_spreading(bool spreads);
  bool falls_short() const;

  const double nominal_;  // Rates are in bytes a nanosecond.
  const bool is_nominal_true_;
  bool spreads_ = false;
  double rate_ = 0;  // Smoothed.
  double on_one_path_ = 0;
  double share_ = 1;
  int samples_ = 0;  // These two count from when it last began or ceased to spread.
  Nanoseconds busy_for_{0};
  Nanoseconds began_at_{0};
  Nanoseconds wait_{0};  // Before a trial, in busy time.
  int next_replacement_ = 0;

  std::uint64_t delivered_ = 0;
  Nanoseconds observed_at_{0};
  Nanoseconds busy_at_{0};
  double sample_bytes_ = 0;
 double sample_own_ = 0;
  Nanoseconds sample_time_{0};
};

}  // namespace echelon
