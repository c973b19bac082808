#pragma once

#include <map>

#include "scheduler/learn/block_comparison.h"
#include "scheduler/learn/cursor.h"
#include "scheduler/learn/evidence.h"
#include "scheduler/learn/path_check.h"
#include "scheduler/learn/tail_estimator.h"

namespace echelon {

/// Learns one rank's order from its finished operations: their period, their tails, and whether ordering
/// and further paths pay. Reads no clock, and its memory is bounded. Not thread-safe.
class Learner {
 public:
  static constexpr std::size_t kLongestPeriod = 8192;

  struct Observation {
    OperationSignature signature;
    Timing timing;
    Handling handling;
    std::optional<std::uint8_t>
        peers_iteration;  ///< The iteration that its receiver was advised, if it said.
  };

  explicit Learner(Votes& votes) : evidence_(votes), path_check_(votes) {}

  /// Takes everything that the cursor was shown, in the same order. May return an order for it.
  std::optional<CursorUpdate> observe(const Observation& observation);

  /// Operations in an iteration; 0 while none is known.
  std::size_t period() const { return pattern_ ? pattern_->signatures.size() : 0; }
  std::uint64_t iteration() const { return iteration_; }
  Seconds iteration_length() const { return tail_estimator_.length(); }
  /// At the latest vote.
  const Evidence::Scores& scores() const { return evidence_.scores(); }

  /// Of the present pattern's iterations.
  const BlockComparison& comparison() const { return comparison_; }

 private:
  /// True if it ended an iteration, or found its place again.
  bool follow(const Observation& observation);
  bool has_just_seen_an_iteration() const;
  void finish_iteration();
  void judge(std::uint64_t iteration, Handling handling, Seconds length);
  bool look_for_a_pattern();
  bool lengthen_like_a_peer(const Observation& observation);
  /// Follows the history again, from its item `opening`.
  void adopt(std::size_t opening, std::size_t period, bool has_sizes);

  Evidence evidence_;
  PathCheck path_check_;
  BlockComparison comparison_;
  std::deque<Observation> history_;
  std::uint64_t count_ = 0;
  std::uint64_t unsettled_since_ = 0;
  std::uint64_t next_look_ = 0;

  std::shared_ptr<const IterationPattern> pattern_;
  bool is_lost_ = true;
  std::size_t position_ = 0;
  std::size_t run_ = 0;  // Operations in step, now and at most.
  std::size_t longest_run_ = 0;
  std::uint64_t iteration_ = 0;
  Handling handling_;
  std::vector<Timing> timings_;
  std::vector<Timing> unfinished_;  // The previous iteration's, until this one's start is known.
  Handling unfinished_handling_;
  struct PeersIteration {
    std::uint8_t theirs = 0;
    std::optional<std::uint64_t> ours;  // When theirs began.
  };
  std::map<Signature, PeersIteration> peers_iterations_;
  std::uint64_t from_iteration_ = 0;  // For the next order.
  TailEstimator tail_estimator_;
};

}  // namespace echelon
