#include "sim/engine/transfers.h"

namespace echelon::sim {

Transfers::Transfers(const Traffic& traffic, const Scheduling& scheduling, Network& network, bool count_bytes)
    : traffic_(traffic),
      scheduling_(scheduling),
      network_(network),
      started_bytes_(count_bytes ? traffic.patterns.size() : 0) {
  if (scheduling.priority == Scheduling::Order::backlog) ranker_.emplace(traffic, scheduling, network_);
}

Treatment Transfers::treatment_of(const Request& request, double now) const {
  const Service& service = request.service;
  // The plugin never sees what stays inside a host.
  if (scheduling_.classes && !traffic_.patterns[request.step.pattern].leaves_hosts) return {};
  const bool by_arrival = scheduling_.priority == Scheduling::Order::arrival;
  const double due = by_arrival ? now : request.iteration_start + service.deadline.count();
  if (scheduling_.classes) return {{1.0 * service.traffic_class}, due};
  return {{by_arrival || request.by_deadline ? due : service.traffic_class, service.weight}};
}

void Transfers::start(const Request& request, double now) {
  if (free_.empty()) {
    free_.push_back(running_.size());
    running_.emplace_back();
  }
  const std::uint32_t owner = free_.back();
  free_.pop_back();
  const Pattern& pattern = traffic_.patterns[request.step.pattern];
  have_met_ = have_met_ || free_.size() + 1 < running_.size();
  running_[owner] = {{request.job, request.task, now},
                     pattern.flow_count,
                     request.step.merged,
                     pattern.time_on_gpus(request.bytes, request.step.merged),
                     now + request.bytes * pattern.least_per_byte};
  count_as_sent(request.step.pattern, request.bytes);

  const Treatment treatment = treatment_of(request, now);
  if (ranker_) ranker_->add(owner, request.job, request.task, pattern, *request.tracker);
  Network::Origin origin{owner, request.step.in_a_crowd, request.job,
                         static_cast<CommunicatorId>(request.communicator)};
  if (request.learners != nullptr) {
    origin.decision_at = [&](GpuIndex gpu) { return request.learners->decision_at(request.task, gpu); };
    origin.bars_paths = request.learners->bar_paths();
  }
  for (const FlowShape& shape : traffic_.flows_of(pattern)) {
    const FlowId flow = network_.start(shape, request.bytes * shape.share, treatment, origin, now);
    if (ranker_) ranker_->add_flow(owner, flow);
  }
}

std::span<const Transfers::Sent> Transfers::take_sent(double now, double due) {
  sent_.clear();
  for (const auto [owner, latency, passed] : network_.finish_due(due)) {
    Running& running = running_[owner];
    running.sent.arrival =
        std::max(running.sent.arrival,
                 std::max(now - passed, running.soonest) + latency * running.merged + running.time_on_gpus);
    if (--running.flows_left > 0) continue;
    if (ranker_) ranker_->remove(owner);
    free_.push_back(owner);
    if (free_.size() == running_.size()) network_.stop_lingering();
    sent_.push_back(running.sent);
  }
  return sent_;
}

void Transfers::settle(double now) {
  if (ranker_) ranker_->rank(now);
  network_.settle(now);
}

void Transfers::report(double now, Outcome& outcome) const {
  outcome.work += network_.work();
  outcome.transfers_met = have_met_;
  outcome.ranked_less_often = ranker_ && ranker_->skipped();
  if (!started_bytes_.empty()) outcome.links = counters(now);
}

}  // namespace echelon::sim
