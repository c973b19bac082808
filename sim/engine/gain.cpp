#include <algorithm>

#include "sim/engine/engine.h"

namespace echelon::sim {
namespace {

double ratio(double value, double base) { return base > 0 ? value / base : 1; }

double progress_rate(const Outcome& outcome) {
  double progress = 0;
  for (const JobOutcome& job : outcome.jobs) progress += job.progress;
  return ratio(progress, outcome.end.count());
}

}  // namespace

double gain_of(const Outcome& outcome, const Outcome& fair) {
  return fair.gpu_busy > 0 ? outcome.gpu_busy / fair.gpu_busy
                           : ratio(progress_rate(outcome), progress_rate(fair));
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
