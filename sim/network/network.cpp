#include "sim/network/network.h"

namespace echelon::sim {

Network::Network(const Traffic& traffic, bool gated) : traffic_(traffic), solver_(traffic.capacities) {
  if (gated) gates_.emplace(traffic, solver_);
}

FlowId Network::start(const FlowShape& shape, double bytes, const Treatment& treatment, std::uint32_t owner,
                      bool may_linger, double now) {
  const FlowId flow = solver_.add(traffic_.links_of(shape), treatment.share);
  if (flow == flows_.size()) flows_.emplace_back();
  flows_[flow] = {&shape, bytes, 0, now, now, owner, may_linger};
  if (gates_) gates_->add(flow, traffic_.gates_of(shape), treatment.deadline);
  changed_ = true;
  return flow;
}

void Network::treat(FlowId flow, const Treatment& treatment) {
  solver_.set_share(flow, treatment.share);
  if (gates_) gates_->set_deadline(flow, treatment.deadline);
  changed_ = true;
}

double Network::remaining(FlowId id, double now) const {
  const Flow& flow = flows_[id];
  return flow.shape == nullptr ? 0 : std::max(0.0, flow.remaining - flow.rate * (now - flow.updated));
}

const FlowShape* Network::shape_of(FlowId flow, std::uint32_t owner) const {
  return flows_[flow].owner == owner ? flows_[flow].shape : nullptr;
}

void Network::remove(FlowId flow) {
  solver_.remove(flow);
  if (gates_) gates_->remove(flow);
  changed_ = true;
}

std::span<const Network::Finished> Network::finish_due(double time) {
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

void Network::apply_rates(double now) {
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

void Network::settle(double now) {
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

}  // namespace echelon::sim
