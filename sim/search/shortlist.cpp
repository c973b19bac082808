#include "sim/search/shortlist.h"

#include <algorithm>

namespace echelon::sim {
namespace {

constexpr std::size_t kLeaders = 8;
constexpr double kTie = 2e-4;
constexpr double kShortfallInScore = 2;
constexpr double kShortfallInPromise = 0.5;
/// Jittered samples are short, so a job may miss its floor by this much in them.
constexpr double kJitteredAllowance = 0.04;
/// What a plan that needs synchronised clocks must win by.
constexpr double kCostOfSlots = 0.01;

bool has_slots(const Candidate& candidate) { return candidate.setting.family == Family::slots; }

}  // namespace

Shortlist::Shortlist(Evaluator& evaluator, const Sample& plain, std::vector<Sample> jittered, double floor,
                     double ceiling)
    : evaluator_(evaluator),
      plain_(plain),
      jittered_(std::move(jittered)),
      floor_(floor),
      ceiling_(ceiling),
      best_score_(1 - 2 * kTie) {}

bool Shortlist::settled() const {
  constexpr double kNegligible = 1e-3;
  return ceiling_ - best_gain_ < 0.005 * (ceiling_ - 1) + kNegligible &&
         best_gain_ - best_score_ < 0.03 * (best_gain_ - 1) + kNegligible;
}

double Shortlist::plain_score(const Gains& plain, bool slots) const {
  return plain.gain - kShortfallInScore * plain.shortfall(floor_) - (slots ? kCostOfSlots : 0);
}

double Shortlist::score_of(const Gains& plain, const Gains& jittered, bool slots) const {
  if (jittered_.empty()) return plain_score(plain, slots);
  // A period with no room to spare is perfect on paper, and falls out of step at once.
  const double jittered_share = slots ? 0.7 : plain.job_gains.size() == 1 ? 0.5 : 0.25;
  const double jittered_gain =
      jittered.gain - kShortfallInScore * jittered.shortfall(floor_ - kJitteredAllowance);
  return plain_score(plain, slots) + jittered_share * (jittered_gain - plain.gain);
}

bool Shortlist::takes_the_lead(const Gains& plain, double score) {
  if (plain.shortfall(floor_) > 0 || plain.gain < 1 - 1e-9 || score <= best_score_ + kTie) return false;
  best_score_ = score;
  best_gain_ = plain.gain;
  return true;
}

void Shortlist::offer(Scheduling scheduling) {
  const auto same = [&](std::size_t) { return scheduling; };
  const Gains plain = evaluator_.evaluate(1, same, {&plain_, 1})[0];
  if (takes_the_lead(plain,
                     score_of(plain, evaluator_.evaluate(1, same, jittered_)[0], scheduling.has_slots())))
    best_ = std::move(scheduling);
}

void Shortlist::examine(const Parameters& parameters, std::vector<Candidate>& candidates, double margin) {
  const auto scheduling_of = [&](std::size_t index) {
    return parameters.scheduling_of(candidates[index].setting);
  };
  const std::vector<Gains> plain = evaluator_.evaluate(candidates.size(), scheduling_of, {&plain_, 1});
  double bar = -kInfinity;
  if (!leaders_.empty())
    bar = (has_slots(leaders_[0]) ? leaders_[0].score : plain_score(leaders_[0].plain, false)) - margin;
  std::vector<std::size_t> passed;
  for (std::size_t index = 0; index < candidates.size(); ++index) {
    Candidate& candidate = candidates[index];
    candidate.plain = plain[index];
    candidate.promise = plain[index].gain - kShortfallInPromise * plain[index].shortfall(floor_) -
                        (has_slots(candidate) ? kCostOfSlots : 0);
    if (!hopeful_ || candidate.promise > hopeful_->promise) hopeful_ = candidate;
    if (plain_score(plain[index], has_slots(candidate)) >= bar) passed.push_back(index);
  }
  const auto jittered = evaluator_.evaluate(
      passed.size(), [&](std::size_t i) { return scheduling_of(passed[i]); }, jittered_);
  for (std::size_t i = 0; i < passed.size(); ++i) {
    Candidate& candidate = candidates[passed[i]];
    candidate.score = score_of(candidate.plain, jittered[i], has_slots(candidate));
    // Newcomers go before their equals, so that a climb drifts across a plateau.
    leaders_.insert(std::find_if(leaders_.begin(), leaders_.end(),
                                 [&](const Candidate& c) { return c.score <= candidate.score; }),
                    candidate);
    if (takes_the_lead(candidate.plain, candidate.score)) best_ = scheduling_of(passed[i]);
  }
  if (leaders_.size() > kLeaders) leaders_.erase(leaders_.begin() + kLeaders, leaders_.end());
}

}  // namespace echelon::sim
