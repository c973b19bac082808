#include "sim/search/parameters.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

namespace echelon::sim {
namespace {

constexpr std::size_t kFewTransfers = 32;     // Each then has its own parameter, twin or not.
constexpr std::size_t kMostOperations = 400;  // Beyond that, parts of the iteration are the finest grain.

constexpr int kParts = 6;
constexpr int kPartsAsTheFinestGrain = 16;

// What a step of 1 does, as tuned on the scenarios in bench/.

/// Deadlines, in iterations; and weights, in their logarithm. Between jobs, deadlines must move far to
/// change the order, and small changes of weight already move a job's speed.
constexpr double kOffsetWithinAJob = 0.08;
constexpr double kOffsetBetweenJobs = 0.2;
constexpr double kWeightWithinAJob = 2;
constexpr double kWeightBetweenJobs = 0.4;
constexpr double kMostLogWeight = 9;
constexpr double kLogPace = 0.4;
constexpr double kLogPeriod = 0.05;
constexpr double kPhase = 0.2;  // In periods.

}  // namespace

Parameters::Parameters(const Model& model, const Trial& trial, const Outcome& fair,
                       const SearchOptions& options, Scheduling start)
    : model_(model), options_(options), classes_(options.classes), start_(std::move(start)) {
  for (std::size_t index = 0; index < trial.jobs.size(); ++index) {
    const JobModel& job = model.jobs()[trial.jobs[index].job];
    const double speed = fair.jobs[index].speed();
    Member& member = members_.emplace_back(
        Member{trial.jobs[index].job, std::max(job.timeline.end, Seconds{speed > 0 ? 1 / speed : 1e-9}),
               JobOrder::by_slack(job.timeline, classes_.value_or(1))});
    member.bias = add_parameter(Grain::job);
    member.pace = add_parameter(Grain::job);
    if (options.is_free(member.job)) add_operations(member);
  }
  if (classes_ && members_.size() > 1) add_slots();
}

std::size_t Parameters::add_parameter(Grain grain) {
  grains_.push_back(grain);
  return grains_.size() - 1;
}

void Parameters::add_operations(Member& member) {
  const JobModel& job = model_.jobs()[member.job];
  const Timeline& timeline = job.timeline;
  const Seconds span = std::max(timeline.end, Seconds{1e-9});
  std::vector<TaskIndex> transfers;
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    if (!job.steps[task].is_transfer()) continue;
    const Pattern& pattern = model_.traffic().patterns[job.steps[task].pattern];
    if (classes_ ? pattern.leaves_hosts : pattern.flow_count > 0) transfers.push_back(task);
  }
  std::map<std::tuple<TransferKind, double, long, long>, std::size_t> slots;
  Seconds first_start = Seconds::max();
  for (const TaskIndex task : transfers) {
    const std::tuple key{job.graph()[task].transfer->kind, job.steps[task].amount,
                         std::lround(1e3 * timeline.start[task] / span),
                         std::lround(1e3 * timeline.latest_finish[task] / span)};
    const std::size_t next = member.operations.size();
    const std::size_t slot =
        transfers.size() <= kFewTransfers ? next : slots.try_emplace(key, next).first->second;
    if (slot == next) member.operations.emplace_back();
    member.operations[slot].tasks.push_back(task);
    first_start = std::min(first_start, timeline.start[task]);
  }
  for (const TaskIndex task : transfers)
    member.by_slack.services[task].opens_slot = timeline.start[task] - first_start <= 1e-3 * span;

  const bool own_parameters = member.operations.size() <= kMostOperations;
  std::map<std::tuple<Grain, TransferKind, int>, std::size_t> shared;
  for (auto& [tasks, terms] : member.operations) {
    const double position = timeline.latest_finish[tasks[0]] / span;
    const auto add = [&, kind = job.graph()[tasks[0]].transfer->kind, &terms = terms](Grain grain, int part,
                                                                                      double factor) {
      const auto [entry, is_new] = shared.try_emplace({grain, kind, part}, count());
      if (is_new) add_parameter(grain);
      terms.push_back({entry->second, factor});
    };
    add(Grain::kind, 0, 0.6);
    add(Grain::slope, 0, 2 * (position - 0.6));
    add(Grain::part, static_cast<int>(position * (own_parameters ? kParts : kPartsAsTheFinestGrain) * 0.999),
        0.8);
    if (own_parameters) terms.push_back({add_parameter(Grain::operation), 0.6});
  }
}

/// Each job gets a whole number of slots in the slowest one's iteration. The links need time for all.
void Parameters::add_slots() {
  Seconds slowest{0};
  for (const Member& member : members_) slowest = std::max(slowest, member.fair_iteration);
  std::map<std::uint32_t, double> loads;
  for (Member& member : members_) {
    const JobModel& job = model_.jobs()[member.job];
    member.slots = static_cast<int>(std::min(std::round(slowest / member.fair_iteration), 1e6));
    member.phase = add_parameter(Grain::slots);
    least_period_ = std::max(least_period_, member.slots * job.timeline.end);
    for (const auto [link, seconds] : job.loads)
      least_period_ =
          std::max(least_period_, TimeSlots::kRoomOnLinks * Seconds{loads[link] += member.slots * seconds});
  }
  period_parameter_ = add_parameter(Grain::slots);
}

void Parameters::favour(std::size_t job, double step, Setting& setting) const {
  setting.values[setting.family == Family::deadlines ? members_[job].pace : members_[job].bias] -= step;
}

JobOrder Parameters::order_of(const Member& member, const Setting& setting) const {
  const std::vector<double>& values = setting.values;
  const bool alone = members_.size() == 1;
  const bool amends = setting.family == Family::amended;
  JobOrder order = amends ? start_.orders[member.job] : member.by_slack;
  order.by_deadline = setting.family == Family::deadlines;
  // Between jobs, deadlines start from the pace of fair sharing, which starves nobody.
  const double pace = order.by_deadline && !alone
                          ? member.fair_iteration / model_.jobs()[member.job].timeline.end *
                                std::exp(kLogPace * values[member.pace])
                          : 1;
  const Seconds unit =
      member.fair_iteration * (order.by_deadline && !alone ? kOffsetBetweenJobs : kOffsetWithinAJob);
  // Twins stay equal unless the parameter is turned well up, since any difference makes a strict order of
  // them.
  const double stagger = alone ? 2 * std::max(0.0, std::abs(values[member.pace]) - 0.5) : 0;
  for (const auto& [tasks, terms] : member.operations) {
    double delay = 0;
    for (const auto [parameter, factor] : terms) delay += factor * values[parameter];
    for (std::size_t twin = 0; twin < tasks.size(); ++twin) {
      const TaskIndex task = tasks[twin];
      const double own = delay + stagger * ((twin + 0.5) / tasks.size() - 0.5);
      const double biased = own + values[member.bias];
      const Seconds offset = unit * (order.by_deadline ? biased : own);
      Service& service = order.services[task];
      service.deadline = rounded_to_nanoseconds(service.deadline * pace + offset);
      if (setting.family == Family::weights)
        service.weight = static_cast<float>(std::exp(-std::clamp(
            (alone ? kWeightWithinAJob : kWeightBetweenJobs) * biased, -kMostLogWeight, kMostLogWeight)));
      if (!classes_) continue;
      const double from = alone || amends ? service.traffic_class : (*classes_ - 1) / 2;
      service.traffic_class = static_cast<int>(std::clamp(std::round(from + biased), 0.0, *classes_ - 1.0));
    }
  }
  if (setting.family == Family::slots) {
    const Seconds period = rounded_to_nanoseconds(
        least_period_ * std::exp(kLogPeriod * std::abs(0.5 + values[period_parameter_])) / member.slots);
    const double share =
        static_cast<double>(&member - members_.data()) / members_.size() + kPhase * values[member.phase];
    order.slots = {period, rounded_to_nanoseconds(period * (share - std::floor(share)))};
  }
  return order;
}

Scheduling Parameters::scheduling_of(const Setting& setting) const {
  Scheduling scheduling{.classes = classes_, .orders = std::vector<JobOrder>(model_.jobs().size())};
  for (const Member& member : members_) scheduling.orders[member.job] = order_of(member, setting);
  return options_.constrained(std::move(scheduling));
}

}  // namespace echelon::sim
