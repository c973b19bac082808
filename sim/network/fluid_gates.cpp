#include "sim/network/fluid_gates.h"

#include <algorithm>
#include <cmath>

#include "scheduler/gate/admission.h"

namespace echelon::sim {
namespace {

constexpr double kCapTolerance = 0.004;  // Of the NIC's rate.

}  // namespace

FluidGates::FluidGates(const Traffic& traffic, FlowSolver& solver)
    : traffic_(traffic), solver_(solver), sites_(traffic.gates.size()) {}

void FluidGates::mark(std::uint32_t gate) {
  if (!sites_[gate].marked) marked_.push_back(gate);
  sites_[gate].marked = true;
}

void FluidGates::add(FlowId flow, std::span<const LinkUse> gates, double deadline) {
  if (flow >= flows_.size()) flows_.resize(flow + 1);
  flows_[flow] = {gates, deadline};
  new_.push_back(flow);
  work_ += 3 * gates.size();
  for (const auto [gate, load] : gates) {
    sites_[gate].members.push_back({flow, load, kInfinity});
    if (sites_[gate].members.size() > 1) mark(gate);
  }
}

void FluidGates::remove(FlowId flow) {
  for (const LinkUse& use : flows_[flow].gates) {
    std::vector<Member>& members = sites_[use.link].members;
    members.erase(
        std::find_if(members.begin(), members.end(), [&](const Member& m) { return m.flow == flow; }));
    if (!members.empty()) mark(use.link);
  }
  flows_[flow].gates = {};
}

void FluidGates::set_deadline(FlowId flow, double deadline) {
  flows_[flow].deadline = deadline;
  on_rate_changed(flow);
}

void FluidGates::on_rate_changed(FlowId flow) {
  for (const LinkUse& use : flows_[flow].gates) {
    if (sites_[use.link].members.size() > 1) mark(use.link);
  }
}

void FluidGates::set_cap(Member& member, double cap, double tolerance) {
  if (cap == member.cap || std::abs(cap - member.cap) < tolerance) return;
  member.cap = cap;
  if (!flows_[member.flow].recap) recapped_.push_back(member.flow);
  flows_[member.flow].recap = true;
}

void FluidGates::adjust(std::uint32_t gate) {
  const auto [link, capacity] = traffic_.gates[gate];
  std::vector<Member>& members = sites_[gate].members;
  const auto sooner = [&](const Member& a, const Member& b) {
    return flows_[a.flow].deadline < flows_[b.flow].deadline;
  };
  if (!std::is_sorted(members.begin(), members.end(), sooner))
    std::sort(members.begin(), members.end(), sooner);

  work_ += 4 * members.size();
  double taken = 0;
  for (auto first = members.begin(); first != members.end();) {
    const auto last = std::upper_bound(first, members.end(), *first, sooner);
    double load = 0;
    for (auto member = first; member != last; ++member) load += member->load;
    const double allowance = first == members.begin()
                                 ? kInfinity
                                 : std::max(GateConfig{}.floor_share * capacity, capacity - taken);
    for (; first != last; ++first) {
      set_cap(*first, allowance / load, kCapTolerance * capacity / load);
      const bool takes_all = solver_.bottleneck(first->flow) == link || !flows_[first->flow].has_rate;
      taken += takes_all ? capacity : solver_.rate(first->flow) * first->load;
    }
  }
}

bool FluidGates::adjust() {
  for (const std::uint32_t gate : marked_) {
    sites_[gate].marked = false;
    adjust(gate);
  }
  marked_.clear();
  // A new flow was taken to want the whole NIC, which the next round must check.
  for (const FlowId flow : new_) {
    flows_[flow].has_rate = true;
    on_rate_changed(flow);
  }
  new_.clear();

  for (const FlowId flow : recapped_) {
    double cap = kInfinity;
    for (const LinkUse& use : flows_[flow].gates) {
      for (const Member& member : sites_[use.link].members)
        cap = member.flow == flow ? std::min(cap, member.cap) : cap;
    }
    flows_[flow].recap = false;
    solver_.set_cap(flow, cap);
  }
  const bool moved = !recapped_.empty();
  recapped_.clear();
  return moved;
}

}  // namespace echelon::sim
