#pragma once

#include <functional>

#include "sim/engine/engine.h"

namespace echelon::sim {

/// How a candidate did against fair sharing, in the mean over some trials.
struct Gains {
  double gain = 0;
  std::vector<double> job_gains;

  /// How far the jobs are below `floor`, in all.
  double shortfall(double floor) const;
  /// Moves these gains towards others by `share`.
  void blend(const Gains& other, double share);
};

/// A trial, with what fair sharing makes of it.
struct Sample {
  Trial trial;
  Outcome fair;
};

/// Runs candidates on every core, and keeps count of the work.
class Evaluator {
 public:
  Evaluator(const Model& model, std::function<void(std::uint64_t)> on_work)
      : model_(model), on_work_(std::move(on_work)) {}

  std::vector<Sample> sample(std::vector<Trial> trials);
  /// `scheduling_of(i)` makes each of `count` candidates, on any thread.
  std::vector<Gains> evaluate(std::size_t count, const std::function<Scheduling(std::size_t)>& scheduling_of,
                              std::span<const Sample> samples);

  std::uint64_t work() const { return work_; }

 private:
  void run(std::size_t count, const std::function<std::uint64_t(std::size_t)>& one);

  const Model& model_;
  std::function<void(std::uint64_t)> on_work_;
  std::uint64_t work_ = 0;
  std::uint64_t work_each_ = kNone;  // In the last batch.
};

}  // namespace echelon::sim
