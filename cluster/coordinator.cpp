#include "cluster/coordinator.h"

#include <fmt/core.h>

#include <utility>

#include "base/clock.h"
#include "base/input_error.h"
#include "base/text.h"
#include "cluster/election.h"
#include "cluster/planning/cluster_planner.h"
#include "cluster/planning/reported_job.h"
#include "cluster/watch_cache.h"

namespace echelon::cluster {
namespace {

constexpr std::chrono::milliseconds kIdleWait{100};
constexpr std::size_t kMostTasksOfAUser = 2 * JobGraph::kMostTasks;

using ReportsByJob = std::map<std::string, JobReports>;

std::string without_its_user(const std::string& job) { return job.substr(job.find('/') + 1); }

/// The work of one spell in leadership. It starts from the plans that stand, so a takeover disturbs no job.
class Term {
 public:
  Term(Etcd& etcd, const Keys& keys, Etcd::Leadership leadership, const Topology& topology,
       const ScenarioOptions& reading, const sim::SearchOptions& options)
      : etcd_(etcd),
        keys_(keys),
        leadership_(std::move(leadership)),
        reading_(reading),
        planner_(topology, options) {
    for (auto& [key, value] : etcd.list(keys.plans).values) {
      if (key == keys.heartbeat) continue;
      const std::string job = key.substr(keys.plans.size());
      stale_.insert(job);
      published_[job] = std::move(value);
    }
  }

  std::int64_t revision() const { return leadership_.revision; }
  bool has_work() const { return !stale_.empty() || planner_.has_work(); }
  void on_change(const std::string& job) { stale_.insert(job); }

  /// Takes in what has changed, and replans around one job, while `catch_up` brings in later changes. Throws
  /// EtcdError, and may then be called again.
  void step(const ReportsByJob& reports, const std::function<void()>& catch_up) {
    for (const std::string& job : std::exchange(stale_, {})) {
      const auto found = reports.find(job);
      found != reports.end() ? take_in(job, found->second) : drop(job, "has left");
    }
    flush();
    if (planner_.has_work()) replan(catch_up);
    flush();
  }

 private:
  struct Size {
    std::size_t ranks;
    std::size_t tasks;
  };

  std::size_t tasks_of_its_users_others(const std::string& job) const {
    const std::string user = job.substr(0, job.find('/') + 1);
    std::size_t tasks = 0;
    for (const auto& [other, size] : sizes_)
      tasks += other != job && other.starts_with(user) ? size.tasks : 0;
    return tasks;
  }

  void drop(const std::string& job, const std::string& why) {
    planner_.remove(job);
    sizes_.erase(job);
    if (published_.erase(job) > 0) unwritten_[job] = std::nullopt;
    status_.say(job, fmt::format("job {} {}", job, why));
  }

  std::optional<Directive> standing_plan_of(const std::string& job) const {
    try {
      if (!sizes_.contains(job) && published_.contains(job)) return parse_directive(published_.at(job));
    } catch (const InputError& error) {
      say(fmt::format("job {}: its stored plan is refused: {}", job, error.what()));
    }
    return std::nullopt;
  }

  void take_in(const std::string& job, const JobReports& reports) {
    std::size_t ranks = 0;
    bool has_classes = true;
    for (const auto& [host, own] : reports) {
      ranks += own.size();
      for (const Report& report : own) has_classes = has_classes && report.traffic_classes > 1;
    }
    try {
      Job whole = job_from(job, reports, planner_.topology(), reading_);
      const std::size_t tasks = whole.graph.tasks().size();
      if (tasks + tasks_of_its_users_others(job) > kMostTasksOfAUser)
        throw InputError(fmt::format("its user's jobs have more than {} tasks in all", kMostTasksOfAUser));
      planner_.put(std::move(whole), has_classes, standing_plan_of(job));
      sizes_[job] = {ranks, tasks};
      status_.say(job, fmt::format("job {} has {} on {}", job, counted(ranks, "rank"),
                                   counted(reports.size(), "host")));
    } catch (const std::exception& error) {
      // While its ranks renew their reports one by one, a job keeps its plan.
      if (!sizes_.contains(job) || sizes_[job].ranks != ranks)
        drop(job, fmt::format("is not planned: {}", error.what()));
    }
  }

  void replan(const std::function<void()>& catch_up) {
    const Nanoseconds began = now();
    ClusterPlanner::Replan replan = planner_.replan([&] {
      catch_up();
      return std::ranges::any_of(stale_, [&](const std::string& job) { return !sizes_.contains(job); });
    });
    if (!replan.was_interrupted) {
      say(fmt::format("planned {} around {} in {}, for {:.3f}x the speed of fair sharing",
                      counted(replan.directives.size(), "job"), replan.around,
                      to_string(Seconds{now() - began}), replan.gain));
    }
    for (Directive& directive : replan.directives) {
      const std::string job = std::exchange(directive.job, without_its_user(directive.job));
      const std::string value = serialize(directive);
      if (std::exchange(published_[job], value) == value) continue;
      unwritten_[job] = value;
      say(fmt::format("job {}: {}", job, describe(directive)));
    }
  }

  void flush() {
    constexpr std::size_t kMostInOneWrite = 100;
    while (!unwritten_.empty()) {
      std::vector<Etcd::Change> changes;
      auto next = unwritten_.begin();
      for (; next != unwritten_.end() && changes.size() < kMostInOneWrite; ++next)
        changes.push_back({keys_.plans + next->first, next->second});
      if (!etcd_.write(changes, leadership_)) throw EtcdError("another coordinator has been elected");
      unwritten_.erase(unwritten_.begin(), next);
    }
  }

  Etcd& etcd_;
  const Keys& keys_;
  Etcd::Leadership leadership_;
  const ScenarioOptions& reading_;
  ClusterPlanner planner_;
  std::set<std::string> stale_;
  std::map<std::string, Size> sizes_;  // Of the jobs that the planner has.
  std::map<std::string, std::string> published_;
  std::map<std::string, std::optional<std::string>> unwritten_;
  StatusLog status_;
};

/// Returns the job, or nothing for a key that is not a report's.
std::string apply(const std::string& key, const WatchCache::Update& update, ReportsByJob& reports) {
  const std::size_t slash = key.rfind('/');
  if (slash == std::string::npos) return "";
  std::string job = key.substr(0, slash);
  const std::string host = key.substr(slash + 1);
  reports[job].erase(host);
  try {
    if (update.value) reports[job].emplace(host, parse_reports(*update.value, "the report " + key));
  } catch (const InputError& error) {
    say(error.what());
  }
  if (reports[job].empty()) reports.erase(job);
  return job;
}

}  // namespace

void coordinate(const EtcdFlags& flags, const Topology& topology, const ScenarioOptions& reading,
                const sim::SearchOptions& search) {
  const EtcdAccess access = access_from(flags);
  const Keys keys(flags.prefix);
  stop_on_signals();
  Etcd etcd(access);
  WatchCache watch_cache(access, keys.reports);
  const Election election(access, keys);
  ReportsByJob reports;
  std::optional<Term> term;
  StatusLog status;
  const auto catch_up = [&](std::chrono::milliseconds timeout) {
    for (const auto& [key, update] : watch_cache.take(timeout)) {
      const std::string job = apply(key.substr(keys.reports.size()), update, reports);
      if (term && !job.empty()) term->on_change(job);
    }
  };
  while (!is_stopping()) {
    const bool has_all = watch_cache.has_listed();
    catch_up(term && term->has_work() ? 0 * kIdleWait : kIdleWait);
    const std::optional<Etcd::Leadership> leadership = election.leadership();
    if (term && (!leadership || leadership->revision != term->revision())) term.reset();
    status.say("leadership", leadership ? "elected" : "standing by");
    try {
      if (leadership && has_all && !term) {
        term.emplace(etcd, keys, *leadership, topology, reading, search);
        for (const auto& [job, own] : reports) term->on_change(job);
      }
      if (term) term->step(reports, [&] { catch_up({}); });
      status.end("etcd");
    } catch (const EtcdError& error) {
      status.say("etcd", fmt::format("plans are not published: {}", error.what()));
      std::this_thread::sleep_for(5 * kIdleWait);
    } catch (const InputError& error) {
      say(fmt::format("a group of jobs cannot be planned: {}", error.what()));
    }
  }
}

}  // namespace echelon::cluster
