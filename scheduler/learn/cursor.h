#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "scheduler/learn/period.h"
#include "scheduler/learn/votes.h"
#include "scheduler/operation/operation.h"
#include "scheduler/plan/plan.h"

namespace echelon {

/// An operation, or a group's sends or receives, as it is enqueued.
struct OperationSignature {
  Signature shape = 0;  ///< Everything but its size, which some jobs vary.
  Signature whole = 0;
  CommunicatorId communicator = 0;
  bool is_marked = false;  ///< A hint says that it opens an iteration.

  static OperationSignature of(CommunicatorId communicator, Operation operation, int peer, Bytes size,
                               bool is_marked = false);
};

/// The operations of one iteration.
struct IterationPattern {
  std::vector<Signature> signatures;
  bool has_sizes = true;
  /// Several communicators. Otherwise there is nothing to order.
  bool has_rivals = false;

  bool fits(std::size_t position, const OperationSignature& signature) const {
    return signatures[position] == (has_sizes ? signature.whole : signature.shape);
  }
};

/// What the learner hands to the cursor after each iteration.
struct CursorUpdate {
  std::shared_ptr<const IterationPattern> pattern;
  std::uint64_t operation = 0;       ///< This one, counted from the process's first, opens
  std::uint64_t iteration = 0;       ///< this iteration.
  std::uint64_t from_iteration = 0;  ///< The plan waits for this one.
  JobPlan plan;  ///< A transfer for each of the pattern's operations, or none until they have been timed.
};

/// How an operation was carried.
struct Handling {
  Mode mode = Mode::fair;
  bool is_baseline = false;  ///< With no order and on one path, to be measured against.
  bool is_compared = false;
  bool is_in_an_odd_pair = false;  ///< Of compared blocks. Paths are rehashed when this changes.
};

/// Keeps the learner's place as operations are enqueued, which can be an iteration before the learner sees
/// them end. Each call takes constant time. Not thread-safe.
class Cursor {
 public:
  struct Advice : Handling {
    std::uint8_t iteration = 0;  ///< A short_iteration(), once a pattern fits.
    /// These two are for Mode::learned, and add up to the deadline. The offset grows from iteration to
    /// iteration.
    Seconds offset{0};
    Seconds due{0};  ///< From the iteration's start.
  };

  explicit Cursor(const Votes& votes) : votes_(votes) {}

  void adopt(CursorUpdate update);
  Advice advise(const OperationSignature& signature, Role role);
  /// A plan or hints give the order. It is then the only one tried, and stands for Mode::learned.
  void take_the_order_as_given() { is_given_ = true; }

  void compare_with_the_baseline() { compares_ = true; }

 private:
  void begin_iteration(std::uint64_t iteration);
  Mode mode_of(const IterationTask& task) const;

  const Votes& votes_;
  std::deque<CursorUpdate> pending_;
  std::optional<CursorUpdate> current_;
  std::uint64_t count_ = 0;
  std::uint64_t first_trusted_ = 0;  // An order from before a stray operation is out of step.
  bool is_given_ = false;
  bool compares_ = false;
  Handling handling_;
  IterationTask task_;
  Seconds offset_{0};
};

}  // namespace echelon
