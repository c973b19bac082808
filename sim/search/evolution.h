#pragma once

#include "sim/search/evaluator.h"
#include "sim/search/parameters.h"
#include "sim/search/random_source.h"

namespace echelon::sim {

/// An evolution strategy: tries mirrored pairs of steps around a centre, and moves it towards the better
/// half.
///
/// Every generation runs on a new sample, with its own jitter and start times, so only what holds in general
/// is learned. The floor enters as an augmented Lagrangian: a price for each job that rises while the job
/// is too slow, which lets the centre rest on the boundary where the best plans lie.
class Evolution {
 public:
  static constexpr std::size_t kPopulation = 12;

  Evolution(Setting start, std::size_t jobs, double floor);

  /// The mean of the recent centres, which has less of their noise.
  const Setting& centre() const { return settled_; }
  void advance(const Parameters& parameters, Evaluator& evaluator, const Sample& sample, double step,
               RandomSource& random);
  /// Samples are short and jittered. Corrects for that, by how the centre fared in the whole scenario.
  void calibrate(const Gains& real);

 private:
  Setting centre_;
  Setting settled_;
  double floor_;
  std::vector<double> targets_;  // What each job should make of a sample.
  std::vector<double> prices_;
  Gains recent_;
};

}  // namespace echelon::sim
