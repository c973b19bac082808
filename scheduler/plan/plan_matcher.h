#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scheduler/operation/priority.h"
#include "scheduler/plan/plan.h"

namespace echelon {

/// An operation as NCCL announces it: no names, and only the communicator's own rank numbers.
struct SeenOperation {
  CommunicatorId communicator = 0;
  int communicator_size = 0;  ///< 0 where NCCL does not say.
  int rank = 0;
  TransferKind kind = TransferKind::send;  ///< An all-to-all is seen as its sends.
  int peer = -1;                           ///< Sends only.
  Bytes size;  ///< One rank's share of an all-gather or reduce-scatter; otherwise the whole buffer.
};

/// Finds one rank's operations in a job's plan.
///
/// The unit of matching is the stream: a communicator's collectives, or its sends to one peer. So
/// a plan fits whether the framework gives a pipeline one communicator or one per pair of ranks.
/// A stream is bound once, by kind, size, direction and order of first use, and is then followed
/// round its iteration. Not thread-safe.
class PlanMatcher {
 public:
  struct Step {
    std::string id;
    TransferKind kind;
    Bytes size;  ///< As in SeenOperation.
    Seconds deadline;
    int traffic_class;
    std::uint32_t position;  ///< Among the job's transfers in one iteration.
    bool opens_slot;
    std::uint64_t matched_in = 0;  ///< The latest such iteration.
  };

  struct Result {
    const Step* step = nullptr;  ///< Null when the plan does not cover the operation.
    std::string ambiguity;       ///< The rival communicators' names, the first time they tie.
  };

  /// `is_mid_run` if the job has already enqueued operations.
  PlanMatcher(const JobPlan& plan, int global_rank, bool is_mid_run = false);

  /// For a plan that comes in mid-run, `earlier` is how many such operations the rank has enqueued before. It
  /// tells a stream's equal steps apart.
  Result match(const SeenOperation& operation, std::uint32_t earlier = 0);
  /// How many have begun.
  std::uint64_t iteration() const { return iteration_; }
  /// How many steps the previous iteration had, or 0 if it had one twice.
  std::size_t steps_in_the_previous() const { return steps_in_the_previous_; }
  /// What to add to a deadline for each iteration, so that all of one come before the next's.
  Seconds span() const { return span_; }
  /// Frees a destroyed communicator's streams for its successor.
  void forget(CommunicatorId communicator);

 private:
  struct Stream {
    std::string communicator;
    int communicator_size;
    int rank;  // In the communicator's own numbering, as is `peer`.
    int peer;  // -1 for collectives.
    bool upward;
    Seconds first_use;
    std::vector<Step> steps;
    std::size_t next = 0;
    bool bound = false;
  };

  std::vector<Stream*> candidates_for(const SeenOperation& operation);
  void count(Step& step);

  std::vector<Stream> streams_;  // By first use.
  /// By communicator and peer. Null marks a stream that was ambiguous.
  std::map<std::pair<CommunicatorId, int>, Stream*> bindings_;
  bool is_mid_run_;
  const Step* opening_ = nullptr;  // Each match of it begins an iteration.
  std::uint64_t iteration_ = 0;
  std::size_t steps_ = 0;  // These two are of the present iteration.
  bool has_repeats_ = false;
  std::size_t steps_in_the_previous_ = 0;
  Seconds span_;
};

}  // namespace echelon
