#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "scheduler/gate/link_estimate.h"
#include "scheduler/gate/urgency.h"

namespace echelon {

struct GateConfig {
  Bytes least_budget{128 * 1024};
  Bytes most_budget{64 << 20};
  double floor_share = 0.02;  ///< Of the NIC, for each communicator that is waiting.
  Nanoseconds longest_hold = std::chrono::milliseconds(100);
};

/// Decides whose chunk a NIC takes next.
///
/// Posted bytes cannot be recalled, so the gate keeps the unacknowledged ones near a budget of
/// twice rate x round trip, and gives each opening to the most urgent connection that asked.
/// Callers ask only for bytes that are ready and whose receive is posted, so a held send waits for
/// nothing but the network; a timer ends even that wait. No communicator has more than two budgets
/// plus one chunk per connection outstanding, stalled connections aside.
///
/// Reads no clock and takes no lock.
class Gate {
  struct Member {
    Urgency most_urgent;
    Urgency least_urgent;
    std::size_t connections = 0;
    std::uint64_t in_flight = 0;
    std::uint64_t served_at = 0;  // The gate's byte count at its last grant.
  };

  struct ConnectionState {
    std::vector<CommunicatorId> carried;
    Member* member = nullptr;  // Whose bytes are at its head.
    Urgency urgency;
    std::uint64_t ready = 0;
    std::uint64_t in_flight = 0;
    std::uint64_t queued_at = 0;  // The gate's byte count when it began to wait.
    Nanoseconds waiting_since{0};
    Nanoseconds last_asked{0};
    Nanoseconds last_progress{0};
    RoundTripEstimate round_trip;
  };

 public:
  /// Chunks other than a message's last are multiples of this, which LL128's flags rely on.
  static constexpr std::uint64_t kChunkAlignment = 4096;

  using Connection = std::list<ConnectionState>::iterator;

  struct Demand {
    CommunicatorId communicator = 0;
    Urgency urgency;
    std::uint64_t ready_bytes = 0;    ///< All that the connection could post now.
    std::uint64_t message_bytes = 0;  ///< What is left of its first message; above zero.
  };

  struct Grant {
    std::uint64_t bytes = 0;
    CommunicatorId communicator = 0;
    Nanoseconds time{0};
    bool nic_was_empty = false;
  };

  explicit Gate(const GateConfig& config) : config_(config) {}

  Connection open();
  /// Whatever the connection had outstanding must have been acknowledged or abandoned.
  void close(Connection connection);

  /// Notes that a communicator sends or receives at this urgency through the connection.
  void introduce(Connection connection, CommunicatorId communicator, Urgency urgency);
  /// Whether one known communicator may need to overtake another. If not, sends need not ask.
  bool contested() const { return contested_; }

  /// The communicator must have been introduced on this connection. A refused caller asks again.
  std::optional<Grant> request(Connection connection, const Demand& demand, Nanoseconds now);
  void acknowledge(Connection connection, const Grant& grant, Nanoseconds now);
  /// Returns a grant's bytes without learning anything from them.
  void abandon(Connection connection, const Grant& grant);
  /// The connection stops asking, for now.
  void withdraw(Connection connection);

  /// The share of a NIC that waiting traffic gets in the long run, with the default floor, when more
  /// urgent traffic takes `taken` of it. That traffic holds the budget unless it has nothing to post.
  static double lasting_share(double taken, bool budget_is_held);

  std::uint64_t budget() const;
  std::uint64_t in_flight() const { return in_flight_; }

 private:
  struct Limits {
    std::uint64_t budget;
    std::uint64_t chunk;
    Nanoseconds patience;
  };

  double rate() const;
  Limits limits() const;
  bool admits(const ConnectionState& asking, const Limits& limits, Nanoseconds now) const;
  bool starved(const ConnectionState& connection, const Limits& limits) const;
  Nanoseconds spare_time_for(std::uint64_t bytes) const;
  void set_load(ConnectionState& connection, std::uint64_t ready, std::uint64_t in_flight);
  void update_contested();

  GateConfig config_;
  std::list<ConnectionState> connections_;
  std::vector<ConnectionState*> active_;  // Those with bytes ready or in flight.
  std::map<CommunicatorId, Member> members_;
  bool contested_ = false;

  std::uint64_t in_flight_ = 0;
  std::uint64_t granted_ = 0;
  Nanoseconds drained_at_{0};  // When the NIC should have sent all that it was given.
  std::optional<Nanoseconds> backlogged_since_;
  RoundTripEstimate round_trip_;
  RateEstimate rate_;
  BudgetProbe probe_;
};

}  // namespace echelon
