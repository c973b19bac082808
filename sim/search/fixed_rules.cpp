#include "sim/search/fixed_rules.h"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "scheduler/operation/priority.h"
#include "sim/policy/crux.h"

namespace echelon::sim {
namespace {

double busiest_link_time(const JobModel& job) {
  double busiest = 0;
  for (const LinkLoad& load : job.loads) busiest = std::max(busiest, load.seconds);
  return busiest;
}

double intensity_of(const JobModel& job) { return job.compute / std::max(busiest_link_time(job), 1e-12); }

JobOrder as_decided(const JobModel& job, const Ordering& ordering) {
  std::vector<std::optional<Decision>> decisions;
  for (const Task& task : job.graph().tasks())
    decisions.push_back(task.transfer ? std::optional(decide(ordering, facts_of(task))) : std::nullopt);
  return JobOrder::of(decisions);
}

/// The fluid model's roles are just two levels: sends and all-to-alls, then rings.
JobOrder by_role(const JobModel& job, std::optional<int> classes) {
  JobOrder order = as_decided(job, {.traffic_classes = classes.value_or(1)});
  for (TaskIndex task = 0; task < job.steps.size() && !classes; ++task) {
    const auto& transfer = job.graph()[task].transfer;
    if (transfer)
      order.services[task].traffic_class = operation_of(transfer->kind) == Operation::send ? 0 : 1;
  }
  return order;
}

/// The link time that a job gains by going before the reference job, over what that one gains by going first.
double correction_of(const Model& model, int job, int reference) {
  constexpr int kIterations = 12;
  const JobModel& own = model.jobs()[job];
  const JobModel& other = model.jobs()[reference];
  const Seconds shortest = std::min(own.timeline.end, other.timeline.end);
  const Seconds longest = std::max(own.timeline.end, other.timeline.end);
  const Trial trial{{{job, {}}, {reference, {}}}, std::min(kIterations * longest, 1000 * shortest)};
  const auto with_first = [&](int first) {
    Scheduling scheduling{.orders = std::vector<JobOrder>(model.jobs().size())};
    for (const int either : {job, reference})
      scheduling.orders[either] = JobOrder::fair(model.jobs()[either].timeline, either == first ? 0 : 1);
    return simulate(model, scheduling, trial).jobs;
  };
  const auto ahead = with_first(job);
  const auto behind = with_first(reference);
  const double gain = (ahead[0].progress - behind[0].progress) * busiest_link_time(own);
  const double others_gain = (behind[1].progress - ahead[1].progress) * busiest_link_time(other);
  return gain > 0 && others_gain > 0 ? gain / others_gain : 1;
}

std::vector<JobOrder> by_crux(const Model& model, std::optional<int> classes) {
  const std::vector<JobModel>& jobs = model.jobs();
  const auto lighter = [](const JobModel& a, const JobModel& b) {
    return busiest_link_time(a) < busiest_link_time(b);
  };
  const auto reference = static_cast<int>(std::max_element(jobs.begin(), jobs.end(), lighter) - jobs.begin());
  std::vector<CruxJob> seen;
  for (std::vector<int>& neighbours : model.neighbours())
    seen.push_back({intensity_of(jobs[seen.size()]), 1, std::move(neighbours)});
  for (const int job : seen[reference].neighbours)
    seen[job].correction = correction_of(model, job, reference);
  std::vector<JobOrder> orders;
  for (const int level : crux_levels(seen, classes.value_or(static_cast<int>(jobs.size()))))
    orders.push_back(JobOrder::fair(jobs[orders.size()].timeline, level));
  return orders;
}

}  // namespace

Scheduling fixed_rule(Policy policy, const Model& model, std::optional<int> classes) {
  constexpr int kFluidLevels = 256;
  using Order = Scheduling::Order;
  using Coflows = CoflowOrder::Rule;
  Scheduling scheduling{.classes = classes};
  if (const Rule* rule = rule_of(policy)) {
    for (const JobModel& job : model.jobs())
      scheduling.orders.push_back(
          as_decided(job, {.rule = rule, .traffic_classes = classes.value_or(kFluidLevels)}));
    return scheduling;
  }
  switch (policy) {
    case Policy::fair:
      return {};
    case Policy::fifo:
      return {.priority = Order::arrival, .classes = classes};
    case Policy::coflow:
      return {Order::backlog, Coflows::smallest_bottleneck, classes};
    case Policy::sincronia:
      return {Order::backlog, Coflows::primal_dual, classes};
    case Policy::echelon_paper:
      return {Order::backlog, Coflows::least_tardiness, classes};
    case Policy::crux:
      return {.classes = classes, .orders = by_crux(model, classes)};
    case Policy::static_classes:
      for (const JobModel& job : model.jobs()) scheduling.orders.push_back(by_role(job, classes));
      return scheduling;
    case Policy::echelon:
    case Policy::learned:
      break;
  }
  throw std::logic_error(name_of(policy) + " is not a fixed rule");
}

Scheduling deadline_rule(const Model& model, std::optional<int> classes) {
  Scheduling scheduling{.classes = classes};
  for (const JobModel& job : model.jobs())
    scheduling.orders.emplace_back(JobOrder::by_slack(job.timeline, classes.value_or(1))).by_deadline =
        !classes;
  return scheduling;
}

std::vector<int> by_intensity(const Model& model) {
  std::vector<double> intensities;
  for (const JobModel& job : model.jobs()) intensities.push_back(intensity_of(job));
  std::vector<int> order(intensities.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return intensities[a] > intensities[b]; });
  return order;
}

}  // namespace echelon::sim
