#include "sim/search/shortlist.h"

#include <algorithm>

namespace echelon::sim {
namespace {

constexpr std::size_t kLeaders = 8;
constexpr double kTie = 2e-4;
constexpr double kShortfallInScore = 2;
constexpr double kShortfallInPromise = 0.5;
/// Shaken exams are short, so a job may miss its floor by this much in them.
constexpr double kShakenAllowance = 0.04;
/// What a plan that needs synchronised clocks must win by.
constexpr double kCostOfTurns = 0.01;

bool takes_turns(const Candidate& candidate) { return candidate.setting.family == Family::turns; }

}  // namespace

Shortlist::Shortlist(Judge& judge, const Exam& plain, std::vector<Exam> shaken, double floor, double ceiling)
    : judge_(judge),
      plain_(plain),
      shaken_(std::move(shaken)),
      floor_(floor),
      ceiling_(ceiling),
      best_score_(1 - 2 * kTie) {}

bool Shortlist::settled() const {
  constexpr double kNegligible = 1e-3;
  return ceiling_ - best_gain_ < 0.005 * (ceiling_ - 1) + kNegligible &&
         best_gain_ - best_score_ < 0.03 * (best_gain_ - 1) + kNegligible;
}

double Shortlist::plain_score(const Marks& plain, bool turns) const {
  return plain.gain - kShortfallInScore * plain.shortfall(floor_) - (turns ? kCostOfTurns : 0);
}

double Shortlist::score_of(const Marks& plain, const Marks& shaken, bool turns) const {
  if (shaken_.empty()) return plain_score(plain, turns);
  // A period with no room to spare is perfect on paper, and falls out of step at once.
  const double shaken_share = turns ? 0.7 : plain.job_gains.size() == 1 ? 0.5 : 0.25;
  const double shaken_gain = shaken.gain - kShortfallInScore * shaken.shortfall(floor_ - kShakenAllowance);
  return plain_score(plain, turns) + shaken_share * (shaken_gain - plain.gain);
}

bool Shortlist::takes_the_lead(const Marks& plain, double score) {
  if (plain.shortfall(floor_) > 0 || plain.gain < 1 - 1e-9 || score <= best_score_ + kTie) return false;
  best_score_ = score;
  best_gain_ = plain.gain;
  return true;
}

void Shortlist::offer(Regime regime) {
  const auto same = [&](std::size_t) { return regime; };
  const Marks plain = judge_.mark(1, same, {&plain_, 1})[0];
  if (takes_the_lead(plain, score_of(plain, judge_.mark(1, same, shaken_)[0], false)))
    best_ = std::move(regime);
}

void Shortlist::examine(const Knobs& knobs, std::vector<Candidate>& candidates, double margin) {
  const auto regime_of = [&](std::size_t index) { return knobs.regime_of(candidates[index].setting); };
  const std::vector<Marks> plain = judge_.mark(candidates.size(), regime_of, {&plain_, 1});
  double bar = -kInfinity;
  if (!leaders_.empty())
    bar = (takes_turns(leaders_[0]) ? leaders_[0].score : plain_score(leaders_[0].plain, false)) - margin;
  std::vector<std::size_t> passed;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    Candidate& candidate = candidates[index];
    candidate.plain = plain[index];
    candidate.promise = plain[index].gain - kShortfallInPromise * plain[index].shortfall(floor_) -
                        (takes_turns(candidate) ? kCostOfTurns : 0);
    if (!hopeful_ || candidate.promise > hopeful_->promise) hopeful_ = candidate;
    if (plain_score(plain[index], takes_turns(candidate)) >= bar) passed.push_back(index);
  }
  const auto shaken = judge_.mark(
      passed.size(), [&](std::size_t i) { return regime_of(passed[i]); }, shaken_);
  for (std::size_t i = 0; i < passed.size(); ++i) {
    Candidate& candidate = candidates[passed[i]];
    candidate.score = score_of(candidate.plain, shaken[i], takes_turns(candidate));
    // Newcomers go before their equals, so that a climb drifts across a plateau.
    leaders_.insert(std::find_if(leaders_.begin(), leaders_.end(),
                                 [&](const Candidate& c) { return c.score <= candidate.score; }),
                    candidate);
    if (takes_the_lead(candidate.plain, candidate.score)) best_ = regime_of(passed[i]);
  }
  if (leaders_.size() > kLeaders) leaders_.erase(leaders_.begin() + kLeaders, leaders_.end());
}

}  // namespace echelon::sim
