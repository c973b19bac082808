#pragma once

#include <algorithm>

#include "scheduler/gate/board.h"
#include "scheduler/gate/link_estimate.h"

namespace echelon {

struct GateConfig {
  Bytes least_budget{128 * 1024};
  Bytes most_budget{64 << 20};
  double floor_share = 0.02;  ///< Of the NIC, for each communicator that is waiting.
  Nanoseconds longest_hold = std::chrono::milliseconds(100);
};

/// How many bytes a NIC should have in flight: twice its measured rate x round trip. Each process measures,
/// and takes the most that any has found, so that a newcomer starts at full speed.
///
/// Thread-safe, and no call waits: a sample that comes while another is being recorded is dropped.
class Budget {
 public:
  /// Chunks other than a message's last are multiples of this, which LL128's flags rely on.
  static constexpr std::uint64_t kChunkAlignment = 4096;
  /// Below this share of its measured rate, a NIC counts as having room. The margin covers the
  /// estimate's error: above the true rate, lesser traffic would build a queue. It is dropped for as long as
  /// that traffic meets none.
  static constexpr double kBusyShare = 0.85;

  struct Limits {
    std::uint64_t budget;
    std::uint64_t chunk;
    std::uint64_t floor_interval;  ///< A communicator that this many bytes have passed gets a chunk.
    std::int64_t patience;         ///< In nanoseconds: a connection that is still for longer does not count.
    double nanoseconds_per_byte;   ///< At the busy share of the rate; 0 until that is known.

    std::int64_t time_for(std::uint64_t bytes) const {
      return static_cast<std::int64_t>(nanoseconds_per_byte * static_cast<std::int64_t>(bytes));
    }
    /// What `floor_interval` would grow by if chunks were that large.
    std::uint64_t toll_for(std::uint64_t bytes) const {
      return (bytes - std::min(bytes, chunk)) * (floor_interval / chunk);
    }
    std::int64_t time_at_full_rate(std::uint64_t bytes) const {
      return static_cast<std::int64_t>(kBusyShare * nanoseconds_per_byte * static_cast<std::int64_t>(bytes));
    }
  };

  struct Sample {
    Nanoseconds posted;
    Nanoseconds acknowledged;
    bool nic_was_empty;
    bool is_backlogged;                     ///< The NIC still has work, some of it this process's.
    std::optional<Nanoseconds> round_trip;  ///< The connection's own, once it has settled.
  };

  Budget(const GateConfig& config, Board& board, std::size_t part);

  Limits limits() const { return {*budget_, *chunk_, *floor_interval_, *patience_, *nanoseconds_per_byte_}; }
  /// Call before limits(). Now and then it takes in what the other processes have measured.
  void refresh(Nanoseconds now) {
    constexpr Nanoseconds kInterval = std::chrono::milliseconds(1);
    if (now.count() - *refreshed_at_ > kInterval.count()) hear_neighbours(now);
  }
  void record(const Sample& sample);
  void end_backlog() { is_backlogged_.set(false); }

 private:
  void hear_neighbours(Nanoseconds now);
  double rate() const { return rate_.value(); }
  std::uint64_t own_budget() const;
  void set_limits();

  const GateConfig config_;
  Board& board_;
  Board::Part& part_;

  Relaxed<std::uint64_t> budget_;
  Relaxed<std::uint64_t> chunk_;
  Relaxed<std::uint64_t> floor_interval_;
  Relaxed<std::int64_t> patience_;
  Relaxed<double> nanoseconds_per_byte_;
  Relaxed<std::int64_t> refreshed_at_;

  alignas(64) Relaxed<bool> is_backlogged_;
  std::atomic_flag is_busy_;  // Whoever set it has the members below.
  Nanoseconds sampled_at_{0};
  std::uint64_t sampled_bytes_ = 0;
  RoundTripEstimate round_trip_;
  Nanoseconds farthest_{0};  // The longest of the busy connections' round trips.
  Nanoseconds farthest_at_{0};
  RateEstimate rate_;
  BudgetProbe probe_;
  std::uint64_t neighbours_budget_ = 0;
  std::uint64_t neighbours_rate_ = 0;
};

}  // namespace echelon
