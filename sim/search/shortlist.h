#pragma once

#include "sim/search/judge.h"
#include "sim/search/knobs.h"

namespace echelon::sim {

struct Candidate {
  Setting setting;
  Marks plain;                ///< In the scenario as it is given.
  double score = -kInfinity;  ///< Also counts the shaken exams, and falls steeply below the floor.
  double promise = 0;         ///< Its gain, less about what it would cost to bring its jobs up to the floor.
};

/// Examines plans, and remembers the best.
///
/// A plan counts only if, in the scenario as it is given, it keeps every job's floor and is no slower
/// than fair sharing. Among those, a part of its score is what it gains when shaken, since a plan that
/// is fitted to exact times can lose most of its gain to the first jitter.
class Shortlist {
 public:
  /// `ceiling` is as a gain.
  Shortlist(Judge& judge, const Exam& plain, std::vector<Exam> shaken, double floor, double ceiling);

  /// Of plans that tie, the one offered first stays.
  void offer(Regime regime);
  /// Fills the candidates in. One that is more than `margin` behind the leader is spared the shaken exams.
  void examine(const Knobs& knobs, std::vector<Candidate>& candidates, double margin = kInfinity);

  /// No orders stand for fair sharing.
  const Regime& best() const { return best_; }
  /// Whether the best is so near the ceiling, shaken or not, that searching on is pointless.
  bool settled() const;
  /// The few with the highest scores, best first.
  const std::vector<Candidate>& leaders() const { return leaders_; }
  /// The candidate with most promise; there must have been one.
  const Candidate& hopeful() const { return hopeful_.value(); }

 private:
  double plain_score(const Marks& plain, bool turns) const;
  double score_of(const Marks& plain, const Marks& shaken, bool turns) const;
  bool takes_the_lead(const Marks& plain, double score);

  Judge& judge_;
  const Exam& plain_;
  std::vector<Exam> shaken_;
  double floor_;
  double ceiling_;
  std::vector<Candidate> leaders_;
  std::optional<Candidate> hopeful_;
  Regime best_;
  double best_gain_ = 1;
  double best_score_;
};

}  // namespace echelon::sim
