#include "cluster/planning/plan_review.h"

#include <algorithm>
#include <utility>

namespace echelon::cluster {
namespace {

/// Of the slowest job: a plan that looks as good as predicted is compared after so many iterations.
constexpr double kIterationsOnTrust = 256;
constexpr double kIterationsOnceKept = 4096;
/// Less may be noise.
constexpr double kLeastGain = 1.005;
/// A job that is not measured in so many, and a minute, does not follow the plan.
constexpr double kIterationsToWait = 128;
constexpr Seconds kTimeToWait{60};
/// Short measurements are noisy, so one job may seem this far below the floor.
constexpr double kNoiseOfOneJob = 0.05;

}  // namespace

PlanReview::PlanReview(std::vector<Prediction> predictions, double floor, Seconds now)
    : floor_(floor), since_(now) {
  for (Prediction& prediction : predictions) members_.push_back({std::move(prediction)});
}

std::vector<std::string> PlanReview::jobs() const {
  std::vector<std::string> jobs(members_.size());
  std::ranges::transform(members_, jobs.begin(), [](const Member& member) { return member.prediction.job; });
  return jobs;
}

void PlanReview::remove(const std::string& job) {
  std::erase_if(members_, [&](const Member& member) { return member.prediction.job == job; });
}

void PlanReview::hear(const std::string& job, const Measurement& measurement) {
  for (Member& member : members_) {
    if (member.prediction.job == job && measurement.iterations >= kLeastIterations)
      (stage_ == Stage::control ? member.unplanned : member.planned) = measurement;
  }
}

template <typename Gain>
double PlanReview::mean_over_gpus(Gain gain_of) const {
  double sum = 0;
  double ranks = 0;
  for (const Member& member : members_) {
    sum += member.prediction.ranks * gain_of(member);
    ranks += member.prediction.ranks;
  }
  return sum / ranks;
}

PlanReview::Stage PlanReview::next_stage(Seconds now) {
  if (members_.empty() || stage_ == Stage::withdrawn) return stage_;
  Seconds slowest{0};
  for (const Member& member : members_)
    slowest = std::max({slowest, member.prediction.unplanned_iteration, member.planned.mean});
  const auto is_measured = [&](const Member& member) {
    return (stage_ == Stage::control ? member.unplanned : member.planned).iterations > 0;
  };
  if (!std::ranges::all_of(members_, is_measured))
    return now - since_ > kIterationsToWait * slowest + kTimeToWait ? Stage::withdrawn : stage_;

  // If only jobs that were meant to give way are left here, they are judged by what was meant.
  const double least =
      std::min(kLeastGain, mean_over_gpus([](const Member& member) { return member.prediction.gain; }));
  const auto is_borne_out = [&](auto gain_of) {
    return mean_over_gpus(gain_of) >= least && std::ranges::all_of(members_, [&](const Member& member) {
             return gain_of(member) >= floor_ - kNoiseOfOneJob;
           });
  };
  if (stage_ != Stage::control) {
    const bool is_trusted =
        now - since_ < (stage_ == Stage::kept ? kIterationsOnceKept : kIterationsOnTrust) * slowest &&
        is_borne_out(
            [](const Member& member) { return member.prediction.unplanned_iteration / member.planned.mean; });
    return is_trusted ? stage_ : Stage::control;
  }
  const auto gain_of = [](const Member& member) { return member.unplanned.mean / member.planned.mean; };
  gain_ = mean_over_gpus(gain_of);
  return is_borne_out(gain_of) ? Stage::kept : Stage::withdrawn;
}

bool PlanReview::advance(Seconds now) {
  gain_.reset();
  const Stage next = next_stage(now);
  if (std::exchange(stage_, next) == next) return false;
  since_ = now;
  for (Member& member : members_) {
    if (stage_ != Stage::kept) continue;
    member.prediction.unplanned_iteration = member.unplanned.mean;
    member.planned = member.unplanned = {};
  }
  return true;
}

}  // namespace echelon::cluster
