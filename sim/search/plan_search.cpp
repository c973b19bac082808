#include "sim/search/plan_search.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <utility>

#include "sim/search/fixed_rules.h"
#include "sim/search/group_search.h"
#include "workload/timeline/planner.h"

namespace echelon::sim {
namespace {

/// About five seconds on two cores.
constexpr double kWorkAtFullEffort = 9.5e8;
/// A longer run is searched on a scale model with so many iterations of its slowest job.
constexpr int kIterationsOfALongRun = 150;

/// Seeds that users can give are small.
constexpr std::uint64_t kSeedOfRunningJobs = std::uint64_t{1} << 62;

/// Jobs that share links, directly or through others, each group with the trial that plans it.
std::vector<Trial> groups_of(const Model& model) {
  const std::vector<std::vector<int>> neighbours = model.neighbours();
  Trial whole = Trial::of(model);
  whole.hardware.jitter = 0;
  std::vector<bool> grouped(neighbours.size());
  std::vector<Trial> groups;
  for (const Trial::Entry& first : whole.jobs) {
    if (grouped[first.job]) continue;
    grouped[first.job] = true;
    Trial& group = groups.emplace_back(Trial{{first}, whole.horizon, whole.hardware});
    for (std::size_t next = 0; next < group.jobs.size(); ++next) {
      for (const int other : neighbours[group.jobs[next].job]) {
        if (!grouped[other]) group.jobs.push_back(whole.jobs[other]);
        grouped[other] = true;
      }
    }
    // A lone job's iterations are all alike.
    if (group.jobs.size() == 1) group = {{{first.job, {}, 1}}, std::nullopt, whole.hardware};
  }
  return groups;
}

/// Shrinks a long run's horizon, iterations and late starts alike. Absent if the run is short enough.
std::optional<Trial> scale_model_of(const Model& model, Trial trial) {
  Seconds slowest{0};
  Seconds length{0};
  for (const auto& [job, start, iterations] : trial.jobs) {
    const Seconds iteration = model.jobs()[job].timeline.end;
    slowest = std::max(slowest, iteration);
    length = std::max(length, iterations ? start + *iterations * iteration : *trial.horizon);
  }
  const double scale = kIterationsOfALongRun * slowest / std::min(length, trial.horizon.value_or(length));
  if (trial.jobs.size() == 1 || scale >= 1) return std::nullopt;
  if (trial.horizon) *trial.horizon *= scale;
  for (auto& [job, start, iterations] : trial.jobs) {
    start = std::max(std::min(start, slowest), start * scale);
    if (iterations) iterations = static_cast<int>(std::ceil(*iterations * scale));
  }
  return trial;
}

/// What was found on a scale model has to pass the whole run too, or give way to fair sharing.
Scheduling plan_group(const Model& model, const Trial& trial, SearchOptions options, double budget,
                      const std::vector<std::function<Scheduling()>>& rules) {
  constexpr double kMargin = 0.01;
  const std::optional<Trial> scaled = scale_model_of(model, trial);
  if (!scaled) return search_group(model, trial, options, budget, rules);
  const double floor = std::exchange(options.floor, std::min(options.floor + kMargin, 1.0));
  Scheduling found = search_group(model, *scaled, options, budget, rules);
  if (found.orders.empty()) return found;
  const Outcome fair = simulate(model, {}, trial);
  const Outcome outcome = simulate(model, found, trial);
  return gain_of(outcome, fair) >= 1 && slowest_job(outcome, fair) >= floor ? found : Scheduling{};
}

/// The plugin takes no deadline before the iteration's start, and only their order matters.
void start_from_zero(JobOrder& order) {
  Seconds earliest{0};
  for (const Service& service : order.services) earliest = std::min(earliest, service.deadline);
  for (Service& service : order.services) service.deadline -= earliest;
}

Scheduling as_they_stand(const SearchOptions& options) {
  Scheduling scheduling{.classes = options.classes};
  for (const Standing& job : options.standing) scheduling.orders.push_back(job.order);
  return scheduling;
}

}  // namespace

Scheduling search_plan(const Model& model, const SearchOptions& options) {
  const std::vector<Trial> groups = groups_of(model);
  const int classes = options.classes.value_or(1);
  // Each is made when a group first asks for it.
  const auto rule = [&](auto make) -> std::function<Scheduling()> {
    return [&options, make, made = std::make_shared<std::optional<Scheduling>>()] {
      return *made ? **made : made->emplace(options.constrained(make()));
    };
  };
  std::vector for_any{rule([&] { return deadline_rule(model, options.classes); }),
                      rule([&] { return fixed_rule(Policy::static_classes, model, options.classes); })};
  if (!options.standing.empty())
    for_any.insert(for_any.begin(), rule([&] { return as_they_stand(options); }));
  std::vector for_several = for_any;
  for_several.push_back(rule([&] { return fixed_rule(Policy::crux, model, options.classes); }));

  Scheduling scheduling{.classes = options.classes, .orders = std::vector<JobOrder>(model.jobs().size())};
  for (std::size_t index = 0; index < groups.size(); ++index) {
    const auto count = static_cast<double>(groups.size());
    SearchOptions own = options;
    if (options.on_progress)
      own.on_progress = [&](double share) { options.on_progress((index + std::min(share, 1.0)) / count); };
    Trial trial = groups[index];
    const bool is_alone = trial.jobs.size() == 1;
    if (!options.standing.empty() && !is_alone)
      trial = trial.jittered(model, Hardware::kUsualJitter, kSeedOfRunningJobs);
    Scheduling found = plan_group(model, trial, own, options.effort * kWorkAtFullEffort / count,
                                  is_alone ? for_any : for_several);
    for (const Trial::Entry& entry : groups[index].jobs) {
      JobOrder& order = scheduling.orders[entry.job];
      order = found.orders.empty() ? JobOrder::fair(model.jobs()[entry.job].timeline,
                                                    options.standing.empty() ? 0 : classes - 1)
                                   : std::move(found.orders[entry.job]);
      if (options.classes) start_from_zero(order);
    }
  }
  return options.constrained(std::move(scheduling));
}

Plan plan_of(const Model& model, const Scheduling& scheduling) {
  Plan plan{.traffic_classes = scheduling.classes.value()};
  for (const JobModel& job : model.jobs())
    plan.jobs.push_back(
        plan_job(job.job->name, job.graph(), job.timeline, scheduling.orders.at(plan.jobs.size())));
  return plan;
}

}  // namespace echelon::sim
