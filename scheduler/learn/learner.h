#pragma once

#include <map>

#include "scheduler/learn/evidence.h"
#include "scheduler/learn/follower.h"
#include "scheduler/learn/laps.h"

namespace echelon {

/// Learns one rank's order from its finished operations: their period, their leads, and whether ordering
/// pays. Reads no clock, and its memory is bounded. Not thread-safe.
class Learner {
 public:
  static constexpr std::size_t kLongestPeriod = 8192;

  struct Observation {
    Sighting sighting;
    Timing timing;
    Mode mode = Mode::fair;                 ///< As it was advised.
    std::optional<std::uint8_t> peers_lap;  ///< The lap that its receiver was advised, if it said.
  };

  explicit Learner(Ballot& ballot) : evidence_(ballot) {}

  /// Takes everything that the follower was shown, in the same order. May return an order for it.
  std::optional<LearnedOrder> observe(const Observation& observation);

  /// Operations in a lap; 0 while none is known.
  std::size_t period() const { return pattern_ ? pattern_->signatures.size() : 0; }
  std::uint64_t lap() const { return lap_; }
  Seconds lap_length() const { return laps_.length(); }
  /// At the latest vote.
  const Evidence::Scores& scores() const { return evidence_.scores(); }

 private:
  /// True if it ended a lap, or found its place again.
  bool follow(const Observation& observation);
  bool has_just_seen_a_lap() const;
  void finish_lap();
  bool look_for_a_pattern();
  bool lengthen_like_a_peer(const Observation& observation);
  /// Follows the history again, from its item `opening`.
  void adopt(std::size_t opening, std::size_t period, bool has_sizes);

  Evidence evidence_;
  std::deque<Observation> history_;
  std::uint64_t count_ = 0;
  std::uint64_t unsettled_since_ = 0;
  std::uint64_t next_look_ = 0;

  std::shared_ptr<const LapPattern> pattern_;
  bool is_lost_ = true;
  std::size_t position_ = 0;
  std::size_t run_ = 0;  // Operations in step, now and at most.
  std::size_t longest_run_ = 0;
  std::uint64_t lap_ = 0;
  Mode mode_ = Mode::fair;
  std::vector<Timing> timings_;
  std::vector<Timing> unfinished_;  // The previous lap's, until this one's start is known.
  Mode unfinished_mode_ = Mode::fair;
  struct PeersLap {
    std::uint8_t theirs = 0;
    std::optional<std::uint64_t> ours;  // When theirs began.
  };
  std::map<Signature, PeersLap> peers_laps_;
  std::uint64_t from_lap_ = 0;  // For the next order.
  Laps laps_;
};

}  // namespace echelon
