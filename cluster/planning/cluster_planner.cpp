#include "cluster/planning/cluster_planner.h"

#include "base/hash.h"
#include "base/input_error.h"
#include "cluster/planning/plan_choice.h"
#include "workload/job/lanes.h"
#include "workload/timeline/planner.h"

namespace echelon::cluster {
namespace {

/// The engine's work for a group's slowest iteration. Above the first, only the job itself and its worst
/// neighbour are simulated; above the second, a job is left to itself.
constexpr double kWorkOfAGroup = 1.5e6;
constexpr double kMostWork = 5e7;
constexpr std::size_t kMostFreeJobs = 8;
constexpr double kMostUnseen = 0.25;
/// Of the offline search's, so that a new job has its plan within five seconds on two cores.
constexpr double kShareOfEffort = 0.6;
/// In a job's plan, which the coordinator holds and each change rewrites.
constexpr std::size_t kMostTransfers = 1'000'000;
/// Or the reports of a job that cannot be planned could put work off for ever.
constexpr int kMostInterruptions = 8;

std::size_t transfers_in(const JobGraph& graph) {
  std::size_t transfers = 0;
  for (const Task& task : graph.tasks()) transfers += task.transfer ? copies_of(graph, task) : 0;
  return transfers;
}

/// What no plan covers is unordered, and in the last class.
JobOrder order_under(const std::vector<JobPlan>& parts, const sim::JobModel& job, int classes) {
  JobOrder order = JobOrder::fair(job.timeline, classes - 1);
  for (const JobPlan& part : parts) apply_plan(part, job.graph(), order);
  return order;
}

}  // namespace

ClusterPlanner::ClusterPlanner(Topology topology, sim::SearchOptions options)
    : scenario_{std::move(topology)}, options_(std::move(options)) {}

void ClusterPlanner::put(Job job, Abilities abilities, const std::vector<JobPlan>& inherited) {
  job.route_seed = hash_of(job.name);
  scenario_.jobs = {job};
  const sim::Model model(scenario_, {}, false, sim::kAutomaticPaths);
  const sim::JobModel& own = model.jobs()[0];
  if (own.timeline.end <= Seconds{0}) throw InputError("its iteration takes no time");
  const auto work = static_cast<double>(sim::simulate(model, {.classes = 1}, {{{0, {}, 1}}}).work);
  abilities.takes_plans = abilities.takes_plans && transfers_in(job.graph) <= kMostTransfers;

  const std::string name = job.name;
  const bool is_new = !entries_.contains(name);
  const bool is_planned = is_new ? !inherited.empty() : entries_.at(name).is_planned;
  const std::vector<JobPlan> parts = is_new ? inherited : std::vector{plan_of(name)};
  JobPlan plan{name, job.graph.rank_count(), own.timeline.end};
  if (abilities.takes_plans && !parts.empty() && !parts[0].transfers.empty())
    plan = plan_job(name, job.graph, own.timeline, order_under(parts, own, classes()));
  const bool is_withdrawn = !is_new && entries_.at(name).is_withdrawn;
  forget(name, false);
  Entry& entry =
      entries_
          .emplace(name, Entry{std::move(job), abilities, std::move(plan), work, is_planned, is_withdrawn})
          .first->second;
  for (const auto [merged, seconds] : own.loads) {
    const LinkIndex link = model.traffic().origins[merged].slowest;
    if (topology().links()[link].inside_host) continue;
    entry.links.push_back(link);
    users_[link][name] = seconds / own.timeline.end.count();
  }
  // The neighbours' plans did not reckon with this job.
  for (const std::string& neighbour : is_planned ? std::vector<std::string>() : neighbours_of(name)) {
    entries_.at(neighbour).is_withdrawn = false;
    if (!plan_of(neighbour).transfers.empty()) mark_pending(neighbour, false);
  }
  mark_pending(name, !is_planned);
}

void ClusterPlanner::withdraw(const std::string& name) {
  clear_plan(name);
  entries_.at(name).is_withdrawn = true;
}

void ClusterPlanner::clear_plan(const std::string& name) {
  JobPlan& plan = entries_.at(name).plan;
  plan = {name, plan.rank_count, plan.iteration};
}

void ClusterPlanner::remove(const std::string& name) {
  if (!entries_.contains(name)) return;
  for (const std::string& neighbour : neighbours_of(name)) entries_.at(neighbour).is_withdrawn = false;
  forget(name, true);
  std::erase(pending_, name);
}

void ClusterPlanner::forget(const std::string& name, bool is_urgent) {
  const auto entry = entries_.find(name);
  if (entry == entries_.end()) return;
  for (const std::string& neighbour : neighbours_of(name)) mark_pending(neighbour, is_urgent);
  for (const LinkIndex link : entry->second.links) users_[link].erase(name);
  entries_.erase(entry);
}

void ClusterPlanner::mark_pending(const std::string& name, bool is_urgent) {
  if (is_urgent) std::erase(pending_, name);
  if (std::find(pending_.begin(), pending_.end(), name) == pending_.end())
    pending_.insert(is_urgent ? pending_.end() : pending_.begin(), name);
}

std::map<std::string, double> ClusterPlanner::contention_of(const std::string& name) const {
  std::map<std::string, double> contention;
  for (const LinkIndex link : entries_.at(name).links) {
    const std::map<std::string, double>& users = users_.at(link);
    for (const auto& [other, share] : users) {
      if (other != name) contention[other] = std::max(contention[other], share * users.at(name));
    }
  }
  return contention;
}

double ClusterPlanner::unseen_share(const std::string& name, const std::vector<std::string>& group) const {
  double all = 0;
  double unseen = 0;
  for (const auto& [other, worst] : contention_of(name)) {
    all += worst;
    unseen += std::find(group.begin(), group.end(), other) == group.end() ? worst : 0;
  }
  return all > 0 ? unseen / all : 0;
}

std::vector<std::string> ClusterPlanner::neighbours_of(const std::string& name) const {
  std::map<std::string, double> contention = contention_of(name);
  std::vector<std::string> neighbours;
  neighbours.reserve(contention.size());
  for (const auto& [other, worst] : contention) neighbours.push_back(other);
  std::stable_sort(neighbours.begin(), neighbours.end(),
                   [&](const std::string& a, const std::string& b) { return contention[a] > contention[b]; });
  return neighbours;
}

/// The job, then its neighbours, and then theirs. A job that is left out would not be seen to lose.
std::vector<std::string> ClusterPlanner::group_around(const std::string& name) const {
  std::vector<std::string> group;
  Seconds slowest{0};
  double work_per_second = 0;
  const auto add = [&](const std::string& job) {
    const Entry& entry = entries_.at(job);
    const double more = work_per_second + entry.work / entry.plan.iteration.count();
    const double work = more * std::max(slowest, entry.plan.iteration).count();
    const double limit = group.size() < 2 ? kMostWork : kWorkOfAGroup * std::max(options_.effort, 1.0);
    if (std::find(group.begin(), group.end(), job) != group.end() || (!group.empty() && work > limit)) return;
    group.push_back(job);
    work_per_second = more;
    slowest = std::max(slowest, entry.plan.iteration);
  };
  add(name);
  for (const std::string& neighbour : neighbours_of(name)) add(neighbour);
  for (std::size_t member = 1; member < std::min(group.size(), kMostFreeJobs); ++member) {
    for (const std::string& neighbour : neighbours_of(group[member])) add(neighbour);
  }
  return group;
}

/// Time slots are of use only while all who share the links keep them.
void ClusterPlanner::end_slots_around(const std::string& name, std::set<std::string>& changed) {
  std::vector<std::string> affected = neighbours_of(name);
  affected.push_back(name);
  for (const std::string& job : affected) {
    if (plan_of(job).period <= Seconds{0}) continue;
    clear_plan(job);
    changed.insert(job);
    mark_pending(job, false);
    end_slots_around(job, changed);
  }
}

void ClusterPlanner::search_around(Replan& replan, sim::SearchOptions options) {
  const std::vector<std::string> group = group_around(replan.around);
  scenario_.jobs.clear();
  options.phases = options.phases && group.size() > 1;
  for (const std::string& name : group) {
    const Abilities& abilities = entries_.at(name).abilities;
    const double unseen = unseen_share(name, group);
    const bool is_free = abilities.takes_plans && !entries_.at(name).is_withdrawn &&
                         scenario_.jobs.size() < kMostFreeJobs && unseen <= kMostUnseen;
    options.standing.push_back({{}, is_free, abilities.has_classes});
    options.phases = options.phases && is_free && unseen == 0;
    scenario_.jobs.push_back(job(name));
  }
  if (!options.phases) end_slots_around(replan.around, replan.jobs);
  if (std::ranges::any_of(options.standing, &sim::Standing::is_free)) {
    const sim::Model model(scenario_, {}, true, sim::kAutomaticPaths);
    for (std::size_t member = 0; member < group.size(); ++member)
      options.standing[member].order = order_under({plan_of(group[member])}, model.jobs()[member], classes());
    options.effort *= kShareOfEffort;
    const Choice choice = choose_a_plan(model, options);
    replan.gain = choice.gain;
    for (std::size_t member = 0; member < group.size(); ++member) {
      if (!options.standing[member].is_free) continue;
      const std::string& name = group[member];
      const sim::JobModel& own = model.jobs()[member];
      clear_plan(name);
      if (choice.orders.empty()) continue;
      entries_.at(name).plan = plan_job(name, own.graph(), own.timeline, choice.orders[member]);
      replan.predictions.push_back(
          {name, own.graph().rank_count(), choice.unplanned_iterations[member], choice.job_gains[member]});
    }
  }
  for (std::size_t member = 0; member < group.size(); ++member) {
    if (member > 0 && !options.standing[member].is_free) continue;
    Entry& entry = entries_.at(group[member]);
    entry.is_planned = true;
    entry.interruptions = 0;
    replan.jobs.insert(group[member]);
    std::erase(pending_, group[member]);
  }
}

ClusterPlanner::Replan ClusterPlanner::replan(const std::function<bool()>& has_an_arrival) {
  struct Interruption {};
  Replan replan{pending_.back()};
  sim::SearchOptions options = options_;
  Entry& entry = entries_.at(replan.around);
  if (has_an_arrival && entry.is_planned && entry.interruptions < kMostInterruptions) {
    options.on_progress = [&](double) {
      if (has_an_arrival()) throw Interruption{};
    };
  }
  try {
    search_around(replan, options);
  } catch (const Interruption&) {
    replan.was_interrupted = true;
    ++entry.interruptions;
  } catch (const InputError&) {
    std::erase(pending_, replan.around);
    throw;
  }
  return replan;
}

}  // namespace echelon::cluster
