#include "sim/network/fluid_network.h"

namespace echelon::sim {

FluidNetwork::FluidNetwork(const Traffic& traffic, bool gated)
    : traffic_(traffic), solver_(traffic.capacities) {
  if (gated) gates_.emplace(traffic, solver_);
}

FlowId FluidNetwork::start(const FlowShape& shape, double bytes, const Treatment& treatment,
                           const Origin& origin, double now) {
  const FlowId flow = solver_.add(traffic_.links_of(shape), treatment.share);
  if (flow == flows_.size()) flows_.emplace_back();
  flows_[flow] = {&shape, bytes, 0, now, now, origin.owner, origin.may_linger};
  if (gates_) gates_->add(flow, traffic_.gates_of(shape), treatment.deadline);
  changed_ = true;
  return flow;
}

void FluidNetwork::treat(FlowId flow, const Treatment& treatment) {
  solver_.set_share(flow, treatment.share);
  if (gates_) gates_->set_deadline(flow, treatment.deadline);
  changed_ = true;
}

double FluidNetwork::remaining(FlowId id, double now) const {
  const Flow& flow = flows_[id];
  return flow.shape == nullptr ? 0 : std::max(0.0, flow.remaining - flow.rate * (now - flow.updated));
}

const FlowShape* FluidNetwork::shape_of(FlowId flow, std::uint32_t owner) const {
  return flows_[flow].owner == owner ? flows_[flow].shape : nullptr;
}

void FluidNetwork::remove(FlowId flow) {
  solver_.remove(flow);
  if (gates_) gates_->remove(flow);
  changed_ = true;
}

std::span<const Network::Finished> FluidNetwork::finish_due(double time) {
  ends_.take_due(time, due_);
  finished_.clear();
  for (const FlowId id : due_) {
    Flow& flow = flows_[id];
    finished_.push_back({flow.owner, flow.shape->latency});
    flow.shape = nullptr;
    if (flow.may_linger) {
      lingering_.push_back(id);
      linger_until_ = std::min(linger_until_, time + kLinger * (time - flow.began));
    } else {
      remove(id);
    }
  }
  return finished_;
}

void FluidNetwork::apply_rates(double now) {
  for (const FlowId id : solver_.solve()) {
    if (gates_) gates_->on_rate_changed(id);
    Flow& flow = flows_[id];
    if (flow.shape == nullptr) continue;
    flow.remaining = remaining(id, now);
    flow.updated = now;
    flow.rate = solver_.rate(id);
    ends_.set(id, flow.rate > 0 ? now + flow.remaining / flow.rate : kInfinity);
  }
}

void FluidNetwork::settle(double now) {
  constexpr int kMostGateRounds = 8;
  if (linger_until_ <= now) {
    for (const FlowId flow : lingering_) remove(flow);
    lingering_.clear();
    linger_until_ = kInfinity;
  }
  if (!changed_) return;
  changed_ = false;
  if (gates_) gates_->adjust();
  apply_rates(now);
  for (int round = 0; gates_ && round < kMostGateRounds && gates_->adjust(); ++round) apply_rates(now);
}

std::vector<LinkCounters> FluidNetwork::counters(std::span<const double> started, double time) const {
  std::vector<LinkCounters> all(traffic_.capacities.size());
  const auto add = [&](const FlowShape& shape, double bytes) {
    for (const auto [link, load] : traffic_.links_of(shape)) all[link].bytes += bytes * load;
  };
  for (std::size_t pattern = 0; pattern < started.size(); ++pattern) {
    for (const FlowShape& shape : traffic_.flows_of(traffic_.patterns[pattern]))
      add(shape, started[pattern] * shape.share);
  }
  for (FlowId flow = 0; flow < flows_.size(); ++flow) {
    if (flows_[flow].shape != nullptr) add(*flows_[flow].shape, -remaining(flow, time));
  }
  return all;
}

}  // namespace echelon::sim
