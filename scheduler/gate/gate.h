#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "scheduler/gate/budget.h"
#include "scheduler/gate/roster.h"

namespace echelon {

/// One process's share in deciding whose chunk a NIC takes next.
///
/// Posted bytes cannot be recalled, so the gate keeps the unacknowledged ones near a Budget, and gives each
/// opening to the most urgent connection that asked. Callers ask only for bytes that are ready and whose
/// receive is posted, so a held send waits for nothing but the network; a timer ends even that wait. No
/// communicator has more than two budgets plus one chunk per connection outstanding, stalled connections
/// aside.
///
/// Each connection decides for itself from the Board, so nobody waits for a lock, and two that decide at once
/// may both take an opening. Reads no clock.
class Gate {
 public:
  struct Demand {
    CommunicatorId communicator = 0;
    Precedence precedence;
    std::uint64_t ready_bytes = 0;    ///< All that the connection could post now.
    std::uint64_t message_bytes = 0;  ///< What is left of its first message; above zero.
    bool is_indivisible = false;
  };

  struct Grant {
    Nanoseconds time{0};
    std::uint32_t bytes = 0;
    bool nic_was_empty = false;
    bool is_a_sample = false;
    bool fills_a_gap = false;
    bool is_timed = false;  ///< The estimates may use it even if it is no sample.

    explicit operator bool() const { return bytes > 0; }
  };

  class Connection;

  /// For a process that shares the NIC with no other.
  explicit Gate(const GateConfig& config);
  /// No other process may have that part.
  Gate(const GateConfig& config, Board& board, std::size_t part);

  /// Whether one known communicator may need to overtake another. If not, sends need not ask.
  bool contested() { return roster_.contested(); }
  bool shared() { return roster_.shared(); }
  std::uint64_t budget() const { return budget_.limits().budget; }

  /// The share of a NIC that waiting traffic gets in the long run, with the default floor, when more
  /// urgent traffic takes `taken` of it. That traffic holds the budget unless it has nothing to post.
  static double lasting_share(double taken, bool budget_is_held);

 private:
  const GateConfig config_;
  std::unique_ptr<Board> own_board_;
  Board& board_;
  Board::Part& part_;
  Roster roster_;
  Budget budget_;
};

/// Used by one thread at a time. Once its communicators are known, no call allocates or takes a lock.
class Gate::Connection {
 public:
  explicit Connection(Gate& gate) : gate_(gate) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  /// Notes that a communicator sends or receives through the connection.
  void introduce(CommunicatorId communicator, Precedence precedence);

  /// The communicator must have been introduced. A caller that is granted nothing asks again.
  Grant request(const Demand& demand, Nanoseconds now);
  /// After a refusal, whether to leave the same request for a later poll. It takes a few instructions.
  bool is_still_held() { return held_ && ++polls_ % kPollsPerRequest != 0 && !may_have_its_turn(); }
  /// Reading an exact clock is most of a lone chunk's cost. These say when it is needed: otherwise a request
  /// may be given a time that is a few milliseconds old, and an acknowledgement none.
  bool needs_the_time(const Demand& demand) const;
  bool needs_the_time(const Grant& grant) const {
    return grant.is_a_sample || ready_ > 0 || in_flight_ > grant.bytes;
  }
  void acknowledge(const Grant& grant, Nanoseconds now);
  void acknowledge(const Grant& grant);
  /// The connection stops asking, for now.
  void withdraw() {
    if (ready_ > 0) set_load(0, in_flight_);
  }
  bool has_bytes_in_flight() const { return in_flight_ > 0; }
  /// For a grant that could not be used.
  void give_back(const Grant& grant);
  /// Gives back all that it was granted, and learns nothing from it.
  void abandon() { set_load(0, 0); }

 private:
  struct Carried {
    CommunicatorId communicator;
    Roster::Member* member;
    std::optional<Urgency> only_urgency;
    std::uint32_t levels;
  };

  static constexpr std::uint32_t kPollsPerRequest = 16;

  struct Survey;

  /// Why a request was refused: that many bytes are ahead of it.
  struct Hold {
    Precedence precedence;
    const Roster::Member* member;
    std::uint64_t acknowledged;
    std::uint64_t excess;
    std::uint64_t floor_interval;
    std::int64_t surveyed_at;
  };

  Carried* find(CommunicatorId communicator);
  Survey survey(const Demand& demand, Budget::Limits limits, bool is_starved, std::int64_t now) const;
  bool may_fill(const Survey& found, const Budget::Limits& limits, std::int64_t now) const;
  std::uint64_t passed_over(const Roster::Member& member, std::uint64_t acknowledged) const {
    const std::uint64_t passed = std::min(acknowledged - queued_at_, acknowledged - *member.served_at);
    return passed - std::min(passed, toll_);
  }
  /// Also keeps the seat up with its communicator's turns.
  bool may_have_its_turn() const {
    const std::uint64_t acknowledged = *gate_.board_.acknowledged;
    const std::uint64_t passed = passed_over(*held_->member, acknowledged);
    seat_->passed_over_since.set(acknowledged - passed);
    return acknowledged - held_->acknowledged > held_->excess || passed >= held_->floor_interval;
  }
  bool stays_held(const Demand& demand, const Budget::Limits& limits, std::int64_t now) const;
  bool has_ample_room(const Demand& demand) const;
  Grant take_room(const Demand& demand, Nanoseconds now);
  void note_offer(std::uint64_t ready);
  std::int64_t time_on_the_link(const Budget::Limits& limits, std::uint64_t bytes) const;
  void keep_asking(const Budget::Limits& limits, std::int64_t now);
  bool is_backlogged() const;
  void sit();
  void set_load(std::uint64_t ready, std::uint64_t in_flight);

  Gate& gate_;
  std::vector<Carried> carried_;
  Board::Seat* seat_ = nullptr;
  std::uint64_t ready_ = 0;
  std::uint64_t in_flight_ = 0;
  std::uint64_t queued_at_ = 0;  // The board's `acknowledged` when it began to wait.
  std::int64_t waiting_since_ = 0;
  // A message that cannot be cut lets this much more pass, so its floor is no larger.
  std::uint64_t toll_ = 0;
  std::uint32_t grants_ = 0;
  // A survey reads every seat. With many, one stands for as long as the board's counters show that it must.
  std::optional<Hold> held_;
  std::uint32_t polls_ = 0;
  bool is_crowded_ = false;
  std::uint64_t rest_of_turn_ = 0;
  std::uint64_t gone_unacknowledged_ = 0;  // Of the board's `offered`, as of the last survey.
  RoundTripEstimate round_trip_;
  Board::Seat unseen_seat_;  // For when the board is full. It then yields to others, but they do not to it.
};

}  // namespace echelon
