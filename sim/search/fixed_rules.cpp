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

JobOrder at_level(const JobModel& job, int level) {
  JobOrder order = JobOrder::fair(job.timeline);
  for (Service& service : order.services) service.traffic_class = level;
  return order;
}

/// The plugin's roles, or in the fluid model just two levels: sends and all-to-alls, then rings.
JobOrder by_kind(const JobModel& job, std::optional<int> classes) {
  JobOrder order = JobOrder::fair(job.timeline);
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    const auto& transfer = job.graph()[task].transfer;
    if (!transfer) continue;
    const Operation operation = operation_of(transfer->kind);
    const Role role = infer_role(operation, transfer->size);
    order.services[task].deadline = Seconds{static_cast<int>(role)};
    order.services[task].traffic_class = classes                        ? traffic_class_of(role, *classes)
                                         : operation == Operation::send ? 0
                                                                        : 1;
  }
  return order;
}

JobOrder by_rule(const Rule& rule, const JobModel& job, std::optional<int> classes) {
  constexpr int kFluidLevels = 256;
  JobOrder order = JobOrder::fair(job.timeline);
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    const auto& transfer = job.graph()[task].transfer;
    if (!transfer) continue;
    const Operation operation = operation_of(transfer->kind);
    const Bytes size{transfer->size.count /
                     (transfer->kind == TransferKind::alltoall ? job.graph()[task].ranks.size() : 1)};
    const Rule::Subject subject{operation, size, infer_role(operation, size)};
    order.services[task].deadline = rule.deadline_of(subject);
    order.services[task].traffic_class = rule.class_of(subject, classes.value_or(kFluidLevels));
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
      scheduling.orders[either] = at_level(model.jobs()[either], either == first ? 0 : 1);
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
    orders.push_back(at_level(jobs[orders.size()], level));
  return orders;
}

}  // namespace

Scheduling fixed_rule(Policy policy, const Model& model, std::optional<int> classes) {
  using Order = Scheduling::Order;
  using Coflows = CoflowOrder::Rule;
  Scheduling scheduling{.classes = classes};
  if (const Rule* rule = rule_of(policy)) {
    for (const JobModel& job : model.jobs()) scheduling.orders.push_back(by_rule(*rule, job, classes));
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
      for (const JobModel& job : model.jobs()) scheduling.orders.push_back(by_kind(job, classes));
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
