#include "cluster/term.h"

#include <fmt/core.h>

#include <utility>

#include "base/clock.h"
#include "base/hash.h"
#include "base/input_error.h"
#include "base/text.h"
#include "scheduler/plan/plan_file.h"

namespace echelon::cluster {
namespace {

constexpr std::size_t kMostTasksOfAUser = 2 * JobGraph::kMostTasks;

std::string without_its_user(const std::string& job) { return job.substr(job.find('/') + 1); }

/// Of what the plugin enforces, without the times that each new report moves a little.
std::uint64_t fingerprint_of(const JobPlan& plan) {
  const auto microseconds = [](Seconds time) { return std::llround(1e6 * time.count()); };
  std::uint64_t sum = mix(microseconds(plan.period), microseconds(plan.phase));
  for (const PlannedTransfer& transfer : plan.transfers)
    sum += mix(mix(hash_of(transfer.id), transfer.size.count),
               mix(microseconds(plan.deadline(transfer)), transfer.traffic_class));
  return sum;
}

}  // namespace

Term::Term(Etcd& etcd, const Keys& keys, const Etcd::Leadership& leadership, const Topology& topology,
           const ScenarioOptions& reading, const sim::SearchOptions& options)
    : revision_(leadership.revision),
      reading_(reading),
      floor_(options.floor),
      store_(etcd, keys, leadership),
      planner_(topology, options),
      last_id_(mix(revision_, 1) >> 16) {  // So that no other leader's plans have the same ids.
  for (const std::string& job : store_.jobs()) stale_.insert(job);
}

void Term::step(const ReportsByJob& reports, const std::function<void()>& catch_up) {
  for (const std::string& job : std::exchange(stale_, {})) {
    const auto found = reports.find(job);
    found != reports.end() ? take_in(job, found->second) : drop(job, "has left");
  }
  advance_reviews();
  store_.flush();
  if (planner_.has_work()) replan(catch_up);
  store_.flush();
}

std::size_t Term::tasks_of_its_users_others(const std::string& job) const {
  const std::string user = job.substr(0, job.find('/') + 1);
  std::size_t tasks = 0;
  for (const auto& [other, known] : known_)
    tasks += other != job && other.starts_with(user) ? known.tasks : 0;
  return tasks;
}

void Term::take_in(const std::string& job, const JobReports& reports) {
  std::multimap<int, std::string> hosts;
  ClusterPlanner::Abilities abilities;
  for (const auto& [host, own] : reports) {
    for (const Report& report : own) {
      hosts.emplace(report.recording.process.rank.value(), host);
      abilities.takes_plans = abilities.takes_plans && !report.has_a_plan_file;
      abilities.has_classes = abilities.has_classes && report.traffic_classes > 1;
    }
  }
  try {
    Job whole = job_from(job, reports, planner_.topology(), reading_);
    const std::size_t tasks = whole.graph.tasks().size();
    if (tasks + tasks_of_its_users_others(job) > kMostTasksOfAUser)
      throw InputError(fmt::format("its user's jobs have more than {} tasks in all", kMostTasksOfAUser));
    planner_.put(std::move(whole), abilities,
                 known_.contains(job) ? std::vector<JobPlan>() : store_.parts_of(job, planner_.classes()));
    Known& known = known_[job];
    known.tasks = tasks;
    std::vector<std::string> by_rank;
    by_rank.reserve(hosts.size());
    for (const auto& [rank, host] : hosts) by_rank.push_back(host);
    if (std::exchange(known.hosts, by_rank) != by_rank) known.fingerprint = 0;
    status_.say(job, fmt::format("job {} has {} on {}", job, counted(hosts.size(), "rank"),
                                 counted(reports.size(), "host")));
  } catch (const std::exception& error) {
    // While its ranks renew their reports one by one, a job keeps its plan.
    if (!known_.contains(job) || known_[job].hosts.size() != hosts.size())
      drop(job, fmt::format("is not planned: {}", error.what()));
  }
}

void Term::drop(const std::string& job, const std::string& why) {
  planner_.remove(job);
  known_.erase(job);
  end_review_of(job);
  store_.remove(job);
  status_.say(job, fmt::format("job {} {}", job, why));
}

void Term::replan(const std::function<void()>& catch_up) {
  const Nanoseconds began = now();
  ClusterPlanner::Replan replan = planner_.replan([&] {
    catch_up();
    return std::ranges::any_of(stale_, [&](const std::string& job) { return !known_.contains(job); });
  });
  if (!replan.was_interrupted) {
    say(fmt::format("planned {} around {} in {}, for {:.3f}x the speed of fair sharing",
                    counted(replan.jobs.size(), "job"), replan.around, to_string(Seconds{now() - began}),
                    replan.gain));
  }
  // Plans that stay as they are keep their review, and its verdict.
  const auto is_unchanged = [&](const std::string& job) {
    return known_.at(job).fingerprint == fingerprint_of(planner_.plan_of(job));
  };
  if (std::ranges::all_of(replan.jobs, is_unchanged)) return;
  std::erase_if(replan.jobs, [&](const std::string& job) {
    return is_unchanged(job) && std::ranges::count(replan.predictions, job, &Prediction::job) == 0;
  });
  ++last_id_;
  for (const std::string& job : replan.jobs) {
    end_review_of(job);
    publish(job, last_id_);
  }
  if (!replan.predictions.empty())
    reviews_.push_back({{std::move(replan.predictions), floor_, now()}, last_id_});
}

void Term::end_review_of(const std::string& job) {
  for (Review& one : reviews_) one.review.remove(job);
  reviews_.remove_if([](const Review& one) { return one.review.jobs().empty(); });
}

void Term::on_measurement(const std::string& job, const Measurement& measurement) {
  for (auto& [review, plan] : reviews_) {
    if (plan == measurement.plan) review.hear(job, measurement);
  }
}

void Term::advance_reviews() {
  using Stage = PlanReview::Stage;
  for (auto& [review, plan] : reviews_) {
    if (!review.advance(now())) continue;
    const std::vector<std::string> jobs = review.jobs();
    const std::optional<double> gain = review.measured_gain();
    if (review.stage() != Stage::control) {
      say(fmt::format("the plan for {} is {}: {}", join(jobs),
                      review.stage() == Stage::kept ? "kept" : "withdrawn",
                      gain ? fmt::format("they ran at {:.3f}x their speed without it", *gain)
                           : "a job's iterations were never timed by it"));
    }
    plan = ++last_id_;
    for (const std::string& job : jobs) {
      if (review.stage() == Stage::withdrawn) planner_.withdraw(job);
      publish(job, plan, review.stage() == Stage::control);
    }
  }
  reviews_.remove_if([](const Review& one) { return one.review.stage() == Stage::withdrawn; });
}

void Term::publish(const std::string& job, std::uint64_t id, bool is_control) {
  Plan plan{planner_.classes(), {planner_.plan_of(job)}, id, is_control};
  plan.jobs[0].name = without_its_user(job);
  if (plan.jobs[0].transfers.empty()) plan.id = 0;
  Known& known = known_.at(job);
  known.fingerprint = fingerprint_of(plan.jobs[0]);
  if (store_.put(job, plan, known.hosts))
    return status_.say("plan of " + job, fmt::format("job {}: {}", job, describe(plan)));
  say(fmt::format("job {}: a host's part of its plan is above the limit of {}", job,
                  to_string(Report::kLargest)));
  planner_.withdraw(job);
  publish(job);
}

}  // namespace echelon::cluster
