#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "sim/engine/engine.h"

namespace echelon::sim {
namespace {

constexpr double kMostTaskRuns = 2e9;

double task_runs(const JobModel& job, const Trial::Entry& entry, std::optional<Seconds> horizon) {
  double iterations = entry.iterations ? *entry.iterations : kInfinity;
  if (horizon && job.timeline.end > Seconds{0})
    iterations = std::min(iterations, *horizon / job.timeline.end + 1);
  return iterations * static_cast<double>(job.steps.size());
}

/// Twenty iterations of the slowest job, or as few as two where that would take long; and time for the
/// jobs that have a number of iterations. An iteration is reckoned as if every job ran one at once.
Seconds default_horizon(const Model& model) {
  constexpr double kTaskRunsWanted = 4e6;
  std::vector<double> loads(model.traffic().capacities.size());
  for (const JobModel& job : model.jobs()) {
    for (const auto [link, seconds] : job.loads) loads[link] += seconds;
  }
  Seconds slowest{0};
  Seconds last_start{0};
  Seconds last_end{0};
  for (const JobModel& job : model.jobs()) {
    double queueing = 0;
    for (const auto [link, seconds] : job.loads) queueing = std::max(queueing, loads[link] - seconds);
    const Seconds iteration = job.timeline.end + Seconds{queueing};
    slowest = std::max(slowest, iteration);
    last_start = std::max(last_start, job.job->start);
    last_end = std::max(last_end, job.job->start + job.job->iterations.value_or(0) * iteration);
  }
  double runs = 0;
  for (const JobModel& job : model.jobs())
    runs += task_runs(job, {.iterations = job.job->iterations}, slowest);
  return std::max(last_end, last_start + slowest * std::clamp(kTaskRunsWanted / runs, 2.0, 20.0));
}

Trial as_written(const Model& model) {
  const Scenario& scenario = model.scenario();
  Trial trial{.horizon = scenario.horizon, .hardware = scenario.hardware};
  for (int job = 0; job < std::ssize(scenario.jobs); ++job) {
    Trial::Entry& entry =
        trial.jobs.emplace_back(Trial::Entry{job, scenario.jobs[job].start, scenario.jobs[job].iterations});
    if (entry.iterations || trial.horizon) continue;
    if (scenario.jobs.size() == 1) {
      entry.iterations = 1;
    } else {
      trial.horizon = default_horizon(model);
    }
  }
  return trial;
}

}  // namespace

bool Trial::is_too_long(const Model& model) {
  const Trial trial = as_written(model);
  double runs = 0;
  for (const Entry& entry : trial.jobs) runs += task_runs(model.jobs()[entry.job], entry, trial.horizon);
  return runs > kMostTaskRuns;
}

Trial Trial::of(const Model& model) {
  Trial trial = as_written(model);
  double runs = 0;
  for (const Entry& entry : trial.jobs) {
    const JobModel& job = model.jobs()[entry.job];
    if ((runs += task_runs(job, entry, trial.horizon)) <= kMostTaskRuns) continue;
    throw InputError(
        {job.graph().file()},
        fmt::format("job {}, whose iteration takes {}, brings the run above the limit of {:.0f} tasks; "
                    "give it {}",
                    quote(job.job->name), to_string(job.timeline.end), kMostTaskRuns,
                    entry.iterations                ? "fewer 'iterations'"
                    : job.timeline.end > Seconds{0} ? "'iterations', or a shorter 'horizon'"
                                                    : "'iterations'"));
  }
  return trial;
}

double Trial::network_bytes(const Model& model) const {
  const Traffic& traffic = model.traffic();
  double bytes = 0;
  for (const Entry& entry : jobs) {
    const JobModel& job = model.jobs()[entry.job];
    std::map<std::uint32_t, double> by_pattern;
    for (const Step& step : job.steps) {
      if (step.is_transfer()) by_pattern[step.pattern] += step.amount;
    }
    const double iterations =
        task_runs(job, entry, horizon) / static_cast<double>(job.steps.size()) + warm_up;
    for (const auto& [pattern, amount] : by_pattern) {
      for (const FlowShape& flow : traffic.flows_of(traffic.patterns[pattern])) {
        for (const Hop& hop : traffic.hops_of(flow)) bytes += iterations * amount * flow.share * hop.load;
      }
    }
  }
  return bytes;
}

Trial Trial::jittered(const Model& model, double jitter, std::uint64_t seed) const {
  Trial trial = *this;
  trial.hardware.jitter = jitter;
  trial.hardware.seed = seed;
  if (jobs.size() == 1) return trial;
  for (Entry& entry : trial.jobs)
    entry.start += model.jobs()[entry.job].timeline.end * uniform_from(mix(~seed, entry.job));
  return trial;
}

}  // namespace echelon::sim
