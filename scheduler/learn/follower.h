#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "scheduler/gate/urgency.h"
#include "scheduler/learn/ballot.h"
#include "scheduler/learn/period.h"

namespace echelon {

/// An operation, or a group's sends or receives, as it is enqueued.
struct Sighting {
  Signature shape = 0;  ///< Everything but its size, which some jobs vary.
  Signature whole = 0;
  CommunicatorId communicator = 0;
  bool is_marked = false;  ///< A hint says that it opens an iteration.

  static Sighting of(CommunicatorId communicator, Operation operation, int peer, Bytes size,
                     bool is_marked = false);
};

/// The operations of one lap.
struct LapPattern {
  std::vector<Signature> signatures;
  bool has_sizes = true;
  /// Several communicators. Otherwise there is nothing to order.
  bool has_rivals = false;

  bool fits(std::size_t position, const Sighting& sighting) const {
    return signatures[position] == (has_sizes ? sighting.whole : sighting.shape);
  }
};

/// What the learner hands to the follower after each lap.
struct LearnedOrder {
  std::shared_ptr<const LapPattern> pattern;
  std::uint64_t operation = 0;  ///< This one, counted from the process's first, opens
  std::uint64_t lap = 0;        ///< this lap.
  std::uint64_t from_lap = 0;   ///< The order waits for this one.
  std::vector<Seconds> leads;   ///< How long before the next lap each has to be over. Empty if unknown.
  Seconds length{0};
};

/// Keeps the learner's place as operations are enqueued, which can be a lap before the learner sees them end.
/// Each call takes constant time. Not thread-safe.
class Follower {
 public:
  struct Advice {
    Mode mode = Mode::fair;
    std::uint8_t lap = 0;  ///< A short_lap(), once a pattern fits.
    /// Under Mode::learned. Deadlines grow from lap to lap, and `due` counts back from the lap's end.
    Seconds lap_end{0};
    Seconds due{0};
  };

  explicit Follower(const Ballot& ballot) : ballot_(ballot) {}

  void adopt(LearnedOrder order);
  Advice advise(const Sighting& sighting, Role role);
  /// A plan or hints give the order. It is then the only one tried, and stands for Mode::learned.
  void take_the_order_as_given() { is_given_ = true; }

 private:
  void begin_lap(std::uint64_t lap);
  Mode mode_of(const LapTask& task) const;

  const Ballot& ballot_;
  std::deque<LearnedOrder> pending_;
  std::optional<LearnedOrder> order_;
  std::uint64_t count_ = 0;
  std::uint64_t first_trusted_ = 0;  // An order from before a stray operation is out of step.
  bool is_given_ = false;
  Mode mode_ = Mode::fair;
  LapTask task_;
  Seconds lap_end_{0};
};

}  // namespace echelon
