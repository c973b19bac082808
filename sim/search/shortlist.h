#pragma once

#include "sim/search/evaluator.h"
#include "sim/search/parameters.h"

namespace echelon::sim {

struct Candidate {
  Setting setting;
  Gains plain;                ///< In the scenario as it is given.
  double score = -kInfinity;  ///< Also counts the jittered samples, and falls steeply below the floor.
  double promise = 0;         ///< Its gain, less about what it would cost to bring its jobs up to the floor.
};

/// Examines plans, and remembers the best.
///
/// A plan counts only if, in the scenario as it is given, it keeps every job's floor and is no slower
/// than fair sharing. Among those, a part of its score is what it gains when jittered, since a plan that
/// is fitted to exact times can lose most of its gain to the first jitter.
class Shortlist {
 public:
  /// `ceiling` is as a gain.
  Shortlist(Evaluator& evaluator, const Sample& plain, std::vector<Sample> jittered, double floor,
            double ceiling);

  /// Of plans that tie, the one offered first stays.
  void offer(Scheduling scheduling);
  /// Fills the candidates in. One that is more than `margin` behind the leader is spared the jittered
  /// samples.
  void examine(const Parameters& parameters, std::vector<Candidate>& candidates, double margin = kInfinity);

  /// No orders stand for fair sharing.
  const Scheduling& best() const { return best_; }
  /// Whether the best is so near the ceiling, jittered or not, that searching on is pointless.
  bool settled() const;
  double best_gain() const { return best_gain_; }
  double ceiling() const { return ceiling_; }
  /// The few with the highest scores, best first.
  const std::vector<Candidate>& leaders() const { return leaders_; }
  /// The candidate with most promise; there must have been one.
  const Candidate& hopeful() const { return hopeful_.value(); }

 private:
  double plain_score(const Gains& plain, bool slots) const;
  double score_of(const Gains& plain, const Gains& jittered, bool slots) const;
  bool takes_the_lead(const Gains& plain, double score);

  Evaluator& evaluator_;
  const Sample& plain_;
  std::vector<Sample> jittered_;
  double floor_;
  double ceiling_;
  std::vector<Candidate> leaders_;
  std::optional<Candidate> hopeful_;
  Scheduling best_;
  double best_gain_ = 1;
  double best_score_;
};

}  // namespace echelon::sim
