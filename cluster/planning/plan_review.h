#pragma once

#include "cluster/planning/cluster_planner.h"
#include "scheduler/plan/plan_follower.h"

namespace echelon::cluster {

/// Judges a plan by the iterations of the jobs that it was made for. They are timed under it, and then for a
/// few iterations without it. That costs what the plan gains, so it is put off while they do better than the
/// simulator says that they would with no plan. A plan that is kept is compared again in the same way,
/// against what was measured. Reads no clock.
class PlanReview {
 public:
  enum class Stage { trying, control, kept, withdrawn };

  /// What a measurement must cover.
  static constexpr std::uint64_t kLeastIterations = 16;

  /// `floor` is as for the search.
  PlanReview(std::vector<Prediction> predictions, double floor, Seconds now);

  Stage stage() const { return stage_; }
  std::vector<std::string> jobs() const;
  /// The mean over the jobs' GPUs. It is known from the call that ends a control, until the next.
  std::optional<double> measured_gain() const { return gain_; }

  /// For a job that has left, or has another plan.
  void remove(const std::string& job);
  /// It must be of the present stage's plan.
  void hear(const std::string& job, const Measurement& measurement);
  /// True if the stage has changed.
  bool advance(Seconds now);

 private:
  struct Member {
    Prediction prediction;
    Measurement planned;
    Measurement unplanned;
  };

  template <typename Gain>
  double mean_over_gpus(Gain gain_of) const;
  Stage next_stage(Seconds now);

  std::vector<Member> members_;
  double floor_;
  Stage stage_ = Stage::trying;
  Seconds since_;
  std::optional<double> gain_;
};

}  // namespace echelon::cluster
