#include <algorithm>
#include <cmath>

#include "sim/engine/engine.h"

namespace echelon::sim {
namespace {

double ratio(double value, double base) { return base > 0 ? value / base : 1; }

}  // namespace

double gain_of(const Outcome& outcome, const Outcome& fair) {
  if (fair.compute_load > 0) return outcome.compute_load / fair.compute_load;
  double logarithms = 0;
  for (std::size_t job = 0; job < fair.jobs.size(); ++job)
    logarithms += std::log(ratio(outcome.jobs[job].progress, fair.jobs[job].progress));
  return std::exp(logarithms / static_cast<double>(fair.jobs.size())) *
         ratio(fair.end.count(), outcome.end.count());
}

double gain_of(const JobOutcome& outcome, const JobOutcome& fair) {
  return ratio(outcome.speed(), fair.speed());
}

double slowest_job(const Outcome& outcome, const Outcome& fair) {
  double slowest = kInfinity;
  for (std::size_t job = 0; job < fair.jobs.size(); ++job)
    slowest = std::min(slowest, gain_of(outcome.jobs[job], fair.jobs[job]));
  return slowest;
}

}  // namespace echelon::sim
