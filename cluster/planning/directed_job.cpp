#include "cluster/planning/directed_job.h"

#include <map>
#include <set>

#include "sim/compare/learned_order.h"

namespace echelon::cluster {

DirectedJob::DirectedJob(const Model& model, int job) : job_(model.jobs()[job]) {
  const Traffic& traffic = model.traffic();
  std::set<std::uint32_t> patterns;
  std::set<Role> roles;
  for (const TaskIndex task : job_.graph().order()) {
    const Step& step = job_.steps[task];
    if (!step.is_transfer() || !traffic.patterns[step.pattern].leaves_hosts) continue;
    const Transfer& transfer = *job_.graph()[task].transfer;
    crossings_.push_back({task, infer_role(operation_of(transfer.kind), transfer.size)});
    roles.insert(crossings_.back().role);
    patterns.insert(step.pattern);
  }
  roles_.assign(roles.begin(), roles.end());
  for (const std::uint32_t pattern : patterns) {
    for (const FlowShape& flow : traffic.flows_of(traffic.patterns[pattern])) {
      for (const LinkUse& use : traffic.gates_of(flow))
        nic_rate_.bits_per_second = std::min(nic_rate_.bits_per_second, 8 * traffic.gates[use.link].capacity);
    }
  }
  find_quarters();
  find_opening();
}

/// A rank counts within its learner's iterations, which are shorter than an iteration that repeats itself.
void DirectedJob::find_quarters() {
  struct Calls {
    std::vector<Signature> signatures;
    std::vector<Crossing*> bulk;
  };
  const JobGraph& graph = job_.graph();
  std::map<int, Calls> by_rank;
  for (Crossing& crossing : crossings_) {
    const Task& task = graph[crossing.task];
    for (const int rank : task.ranks) {
      const bool receives = task.is_send() && rank != task.ranks[0];
      by_rank[rank].signatures.push_back(signature_of(graph, crossing.task, receives).whole);
      if (crossing.role == Role::bulk) by_rank[rank].bulk.push_back(&crossing);
    }
  }
  for (const auto& [rank, calls] : by_rank) {
    const auto& [signatures, bulk] = calls;
    std::vector<Signature> twice = signatures;
    twice.insert(twice.end(), signatures.begin(), signatures.end());
    if (!bulk.empty() && find_repetition(twice, signatures.size()).period < signatures.size()) {
      can_hasten_ = false;
      return;
    }
    can_hasten_ = can_hasten_ || bulk.size() > 1;
    for (std::size_t index = 0; index < bulk.size(); ++index)
      bulk[index]->quarter = std::min(bulk[index]->quarter, quarter_of(index, bulk.size()));
  }
}

/// Each rank must have one silence that stands out, and all those must end together.
void DirectedJob::find_opening() {
  constexpr double kStandsOut = 1.5;
  constexpr double kTogether = 0.05;  // These two are in iterations.
  constexpr double kLeastSilence = 0.05;
  const Timeline& timeline = job_.timeline;
  std::map<int, std::vector<Crossing*>> by_rank;
  for (Crossing& crossing : crossings_) {
    if (crossing.role == Role::blocking) continue;
    for (const int rank : job_.graph()[crossing.task].ranks) by_rank[rank].push_back(&crossing);
  }
  Seconds shortest_opening = Seconds::max();
  Seconds longest_other{0};
  Seconds first = Seconds::max();
  Seconds last{0};
  for (auto& [rank, own] : by_rank) {
    std::stable_sort(own.begin(), own.end(), [&](const Crossing* a, const Crossing* b) {
      return timeline.start[a->task] < timeline.start[b->task];
    });
    Seconds busy_until = Seconds::min();
    for (const Crossing* crossing : own)
      busy_until = std::max(busy_until, timeline.finish(crossing->task) - timeline.end);
    Seconds longest{0};
    Crossing* opening = own[0];
    for (Crossing* crossing : own) {
      const Seconds silence = timeline.start[crossing->task] - busy_until;
      longest_other = std::max(longest_other, std::min(silence, longest));
      if (silence > longest) std::tie(longest, opening) = std::pair(silence, crossing);
      busy_until = std::max(busy_until, timeline.finish(crossing->task));
    }
    opening->opens = true;
    shortest_opening = std::min(shortest_opening, longest);
    first = std::min(first, timeline.start[opening->task]);
    last = std::max(last, timeline.start[opening->task]);
  }
  if (!by_rank.empty() &&
      shortest_opening > std::max(kStandsOut * longest_other, kLeastSilence * timeline.end) &&
      last - first <= kTogether * timeline.end)
    silence_ = (shortest_opening + longest_other) / 2;
}

JobOrder DirectedJob::order_under(const Directive& directive) const {
  JobOrder order = JobOrder::fair(job_.timeline);
  for (const auto [task, role, opens, quarter] : crossings_) {
    order.services[task] = {
        Seconds{static_cast<int>(role)}, role == Role::blocking ? 1 : static_cast<float>(directive.weight),
        static_cast<std::uint16_t>(directive.class_of(role, can_hasten_ ? quarter : 0)), opens};
  }
  if (directive.takes_turns()) order.cycle = directive.cycle;
  return order;
}

Directive local_directive(const std::string& job, int traffic_classes) {
  Directive directive{job, traffic_classes};
  for (std::size_t role = 0; role < directive.classes.size(); ++role)
    directive.classes[role] = traffic_class_of(static_cast<Role>(role), traffic_classes);
  return directive;
}

}  // namespace echelon::cluster
