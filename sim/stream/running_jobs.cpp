#include "sim/stream/running_jobs.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/hash.h"

namespace echelon::sim {
namespace {

/// The search is run again at every change.
constexpr double kEffortInAStream = 0.005;

/// The share of its time that one job could lose to another, if they meet by chance on their worst link.
double interference(const RunningJobs::Running& one, const RunningJobs::Running& other) {
  double worst = 0;
  for (const auto& [link, share] : one.link_shares) {
    if (const auto theirs = other.link_shares.find(link); theirs != other.link_shares.end())
      worst = std::max(worst, share * theirs->second);
  }
  return worst;
}

}  // namespace

RunningJobs::RunningJobs(const Scenario& scenario, Policy policy, const ComparisonOptions& options)
    : site_{.topology = scenario.topology, .hardware = scenario.hardware},
      policy_(policy),
      search_(options.search),
      paths_{policy == Policy::fair || !options.search.classes ? 1 : options.paths} {
  search_.effort *= kEffortInAStream;
}

Scheduling RunningJobs::schedule(const Model& model) const {
  return policy_ == Policy::fair ? Scheduling{} : scheduling_of(policy_, model, search_);
}

void RunningJobs::add(std::size_t number, Job job) {
  constexpr double kNegligible = 0.002;
  job.route_seed = number;
  job.start = {};
  job.iterations.reset();
  site_.jobs = {job};
  const Model model(site_, {}, false, paths_);
  const Scheduling scheduling = schedule(model);
  const JobOutcome alone = simulate(model, scheduling, Trial::of(model)).jobs[0];
  Running added{std::move(job), model.jobs()[0].compute, alone.in_iterations, alone.in_iterations,
                alone.in_iterations - alone.left_out};
  if (policy_ == Policy::learned) added.learned = scheduling.orders[0];
  for (const auto [link, seconds] : model.jobs()[0].loads) {
    const LinkIndex origin = model.traffic().origins[link].slowest;
    if (!site_.topology.links()[origin].inside_host)
      added.link_shares[origin] = seconds / added.alone.count();
  }
  for (auto& [other, running] : running_) {
    if (interference(added, running) < kNegligible) continue;
    added.rivals.insert(other);
    running.rivals.insert(number);
    changed_.insert({number, other});
  }
  running_.emplace(number, std::move(added));
}

void RunningJobs::remove(std::size_t number) {
  for (const std::size_t rival : running_.at(number).rivals) {
    running_.at(rival).rivals.erase(number);
    changed_.insert(rival);
  }
  changed_.erase(number);
  running_.erase(number);
}

void RunningJobs::settle() {
  std::set<std::size_t> contending;
  std::set<std::size_t> background;
  for (const std::size_t number : std::exchange(changed_, {})) {
    Running& running = running_.at(number);
    running.iteration = running.alone;
    if (!running.rivals.empty()) contending.insert(number);
    background.insert(running.rivals.begin(), running.rivals.end());
  }
  if (!contending.empty()) measure(contending, background);
}

void RunningJobs::measure(const std::set<std::size_t>& jobs, const std::set<std::size_t>& background) {
  constexpr double kTasksWanted = 100'000;
  constexpr double kMostIterations = 20;  // Of the slowest job.
  std::set<std::size_t> numbers = background;
  numbers.insert(jobs.begin(), jobs.end());
  site_.jobs.clear();
  Scheduling learned{.classes = 1};
  Seconds slowest{0};
  double tasks_a_second = 0;
  for (const std::size_t number : numbers) {
    const Running& running = running_.at(number);
    site_.jobs.push_back(running.job);
    learned.orders.push_back(running.learned);
    slowest = std::max(slowest, running.simulated);
    tasks_a_second += static_cast<double>(running.job.graph.tasks().size()) / running.simulated.count();
  }
  const Model model(site_, {}, true, paths_);
  const Seconds length =
      std::clamp(Seconds{kTasksWanted / tasks_a_second}, slowest, kMostIterations * slowest);
  Trial trial{.hardware = site_.hardware};
  for (const std::size_t number : numbers) {
    const Running& running = running_.at(number);
    const double affordable = 1 + kTasksWanted / static_cast<double>(running.job.graph.tasks().size());
    // Jobs that have run for a while are at no particular point of their iterations.
    const Seconds late =
        std::min(running.simulated, length / 4) * uniform_from(mix(site_.hardware.seed, number));
    trial.jobs.push_back({static_cast<int>(trial.jobs.size()), late,
                          static_cast<int>(std::min(std::round(length / running.simulated), affordable))});
  }
  const Outcome outcome = simulate(model, policy_ == Policy::learned ? learned : schedule(model), trial);
  auto own = outcome.jobs.begin();
  for (const std::size_t number : numbers) {
    if (jobs.contains(number)) running_.at(number).iteration = own->in_iterations / own->iterations;
    ++own;
  }
}

}  // namespace echelon::sim
