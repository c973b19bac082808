#pragma once

#include <map>
#include <mutex>

#include "scheduler/gate/board.h"
#include "scheduler/gate/urgency.h"

namespace echelon {

/// The communicators that use a NIC, and whether any of them may need to overtake another. Thread-safe;
/// only changes take a lock.
class Roster {
 public:
  struct Member {
    Relaxed<std::uint64_t> served_at;  ///< The board's `acknowledged` at its last grant.
    std::size_t connections = 0;
    Urgency most_urgent;
    Urgency least_urgent;
    std::uint32_t levels = 0;
  };

  Roster(Board& board, std::size_t part) : board_(board), part_(part) {}

  /// The member stays until every connection that was new to it has left.
  Member& introduce(CommunicatorId communicator, Precedence precedence, bool by_a_new_connection);
  void leave(CommunicatorId communicator);

  bool contested() { return (current() & kContested) != 0; }
  /// Whether another process has a communicator on the NIC.
  bool shared() { return (current() & kShared) != 0; }

 private:
  static constexpr std::uint64_t kContested = 1;
  static constexpr std::uint64_t kShared = 2;

  std::uint64_t current() {
    const std::uint64_t known = *verdict_;
    return known >> 32 == *board_.changes ? known : reckon();
  }
  std::uint64_t reckon();
  void publish();

  Board& board_;
  std::size_t part_;
  std::mutex mutex_;
  std::map<CommunicatorId, Member> members_;
  Relaxed<std::uint64_t> verdict_;  // The flags, below the count of changes that they are for.
};

}  // namespace echelon
