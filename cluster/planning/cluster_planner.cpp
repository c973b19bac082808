#include "cluster/planning/cluster_planner.h"

#include "base/hash.h"
#include "base/input_error.h"

namespace echelon::cluster {
namespace {

/// The engine's work for a group's slowest iteration. Above the first, only the job itself and its worst
/// neighbour are simulated; above the second, a job is left to itself.
constexpr double kWorkOfAGroup = 1.5e6;
constexpr double kMostWork = 5e7;
constexpr std::size_t kMostFreeJobs = 8;
/// Or the reports of a job that cannot be planned could put work off for ever.
constexpr int kMostInterruptions = 8;

}  // namespace

ClusterPlanner::ClusterPlanner(Topology topology, SearchOptions options)
    : scenario_{std::move(topology)}, options_(std::move(options)) {}

void ClusterPlanner::put(Job job, bool has_classes, const std::optional<Directive>& standing) {
  job.route_seed = hash_of(job.name);
  scenario_.jobs = {job};
  const Model model(scenario_, {}, false);
  const JobModel& own = model.jobs()[0];
  if (own.timeline.end <= Seconds{0}) throw InputError("its iteration takes no time");
  const auto work = static_cast<double>(simulate(model, {.classes = 1}, {{{0, {}, 1}}}).work);

  const std::string name = job.name;
  const int classes = options_.classes.value();
  const bool keeps_it = standing && standing->traffic_classes == classes;
  Directive directive = keeps_it ? *standing : local_directive(name, classes);
  const bool is_new = !entries_.contains(name);
  if (!is_new) directive = entries_.at(name).party.directive;
  directive.job = name;
  // Until a search shows that it pays, no job is put ahead of another: most strict orders lose to fair
  // sharing.
  if (!has_classes || (is_new && !keeps_it)) {
    directive.classes.fill(classes - 1);
    directive.haste = {};
  }
  const bool is_planned = is_new ? keeps_it : entries_.at(name).is_planned;
  forget(name, false);
  Entry& entry =
      entries_
          .emplace(name,
                   Entry{std::move(job), {directive, false, has_classes}, own.timeline.end, work, is_planned})
          .first->second;
  for (const auto [merged, seconds] : own.loads) {
    const LinkIndex link = model.traffic().origins[merged].slowest;
    if (topology().links()[link].inside_host) continue;
    entry.links.push_back(link);
    users_[link][name] = seconds / entry.iteration.count();
  }
  // What put a neighbour ahead did not reckon with this job.
  for (const std::string& neighbour : is_planned ? std::vector<std::string>() : neighbours_of(name)) {
    const Directive& theirs = entries_.at(neighbour).party.directive;
    if (theirs.class_of(Role::blocking) < classes - 1 || theirs.class_of(Role::bulk, 3) < classes - 1)
      mark_pending(neighbour, false);
  }
  // A job may be yielding to a neighbour that left while there was no coordinator.
  if (!keeps_it || directive.is_paced() || directive.takes_turns()) mark_pending(name, is_new && !keeps_it);
}

void ClusterPlanner::remove(const std::string& name) {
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

bool ClusterPlanner::is_seen_whole(const std::string& name, const std::vector<std::string>& group) const {
  constexpr double kMostUnseen = 0.25;
  double all = 0;
  double unseen = 0;
  for (const auto& [other, worst] : contention_of(name)) {
    all += worst;
    unseen += std::find(group.begin(), group.end(), other) == group.end() ? worst : 0;
  }
  return unseen <= kMostUnseen * all;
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
    const double more = work_per_second + entry.work / entry.iteration.count();
    const double work = more * std::max(slowest, entry.iteration).count();
    const double limit = group.size() < 2 ? kMostWork : kWorkOfAGroup * std::max(options_.effort, 1.0);
    if (std::find(group.begin(), group.end(), job) != group.end() || (!group.empty() && work > limit)) return;
    group.push_back(job);
    work_per_second = more;
    slowest = std::max(slowest, entry.iteration);
  };
  add(name);
  for (const std::string& neighbour : neighbours_of(name)) add(neighbour);
  for (std::size_t member = 1; member < std::min(group.size(), kMostFreeJobs); ++member) {
    for (const std::string& neighbour : neighbours_of(group[member])) add(neighbour);
  }
  return group;
}

/// Turns are of use only while all who share the links keep them.
void ClusterPlanner::end_turns_around(const std::string& name, std::set<std::string>& changed) {
  std::vector<std::string> affected = neighbours_of(name);
  affected.push_back(name);
  for (const std::string& job : affected) {
    Directive& directive = entries_.at(job).party.directive;
    if (!directive.takes_turns()) continue;
    directive.cycle = {};
    directive.silence = {};
    changed.insert(job);
    mark_pending(job, false);
    end_turns_around(job, changed);
  }
}

void ClusterPlanner::search_around(Replan& replan, std::set<std::string>& changed, SearchOptions options) {
  const std::vector<std::string> group = group_around(replan.around);
  std::vector<Party> parties;
  scenario_.jobs.clear();
  for (const std::string& name : group) {
    const bool may_be_free = parties.size() < kMostFreeJobs;
    parties.emplace_back(entries_.at(name).party).is_free = may_be_free && is_seen_whole(name, group);
    scenario_.jobs.push_back(entries_.at(name).job);
    for (const std::string& neighbour : neighbours_of(name))
      options.phases = options.phases && std::find(group.begin(), group.end(), neighbour) != group.end();
  }
  if (group.size() > 1 || !parties[0].is_free) {
    if (std::ranges::any_of(parties, &Party::is_free))
      replan.gain = search_directives(Model(scenario_), parties, options);
  } else if (parties[0].has_classes) {
    parties[0].directive = local_directive(replan.around, options.classes.value());
  } else {
    parties[0].directive = {replan.around, options.classes.value(), parties[0].directive.classes};
  }
  for (std::size_t member = 0; member < group.size(); ++member) {
    if (member > 0 && !parties[member].is_free) continue;
    Entry& entry = entries_.at(group[member]);
    entry.party.directive = parties[member].directive;
    entry.is_planned = true;
    entry.interruptions = 0;
    changed.insert(group[member]);
    std::erase(pending_, group[member]);
  }
}

ClusterPlanner::Replan ClusterPlanner::replan(const std::function<bool()>& has_an_arrival) {
  struct Interruption {};
  Replan replan{pending_.back()};
  std::set<std::string> changed;
  end_turns_around(replan.around, changed);
  SearchOptions options = options_;
  Entry& entry = entries_.at(replan.around);
  if (has_an_arrival && entry.is_planned && entry.interruptions < kMostInterruptions) {
    options.on_progress = [&](double) {
      if (has_an_arrival()) throw Interruption{};
    };
  }
  try {
    search_around(replan, changed, options);
  } catch (const Interruption&) {
    replan.was_interrupted = true;
    ++entry.interruptions;
  } catch (const InputError&) {
    std::erase(pending_, replan.around);
    throw;
  }
  for (const std::string& name : changed) replan.directives.push_back(entries_.at(name).party.directive);
  return replan;
}

}  // namespace echelon::cluster
