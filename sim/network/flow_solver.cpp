#include "sim/network/flow_solver.h"

#include <algorithm>
#include <cmath>

namespace echelon::sim {
namespace {

constexpr double kTolerance = 1e-10;
/// With so few uses, or after so many rounds, reworking all that a change can reach is the quicker way.
constexpr std::size_t kFewUses = 192;
constexpr int kMostRounds = 12;
constexpr std::uint64_t kWorkPerSolve = 10;

bool is_full(double free, double capacity) { return free <= kTolerance * capacity; }

}  // namespace

FlowSolver::FlowSolver(std::span<const double> capacities) : links_(capacities.size()) {
  for (std::size_t link = 0; link < links_.size(); ++link)
    links_[link].capacity = links_[link].free = capacities[link];
}

FlowId FlowSolver::add(std::span<const LinkUse> uses, const Share& share) {
  if (free_ids_.empty()) {
    free_ids_.push_back(flows_.size());
    flows_.emplace_back();
  }
  const FlowId id = free_ids_.back();
  free_ids_.pop_back();
  flows_[id] = {uses, share};
  for (const auto [link, load] : uses) links_[link].members.push_back({id, load});
  uses_ += uses.size();
  dirty_.push_back(id);
  return id;
}

void FlowSolver::loosen_links_of(const Flow& flow) {
  for (const LinkUse& use : flow.uses) {
    if (!links_[use.link].loosened) loosened_.push_back(use.link);
    links_[use.link].loosened = true;
  }
}

void FlowSolver::remove(FlowId flow) {
  flows_[flow].removed = true;
  loosen_links_of(flows_[flow]);
  uses_ -= flows_[flow].uses.size();
  removed_.push_back(flow);
}

void FlowSolver::set_share(FlowId flow, const Share& share) {
  if (flows_[flow].share == share) return;
  // It may now come after flows that waited for it.
  if (share.priority > flows_[flow].share.priority) loosen_links_of(flows_[flow]);
  flows_[flow].share = share;
  dirty_.push_back(flow);
}

void FlowSolver::set_cap(FlowId flow, double cap) {
  Flow& capped = flows_[flow];
  if (cap != capped.cap && (cap < capped.rate || capped.bottleneck == kNone)) dirty_.push_back(flow);
  capped.cap = cap;
}

/// Drops removed flows, and adds the link's load up afresh so that rounding errors do not pile up.
void FlowSolver::tidy(std::uint32_t index) {
  Link& link = links_[index];
  link.loosened = false;
  link.free = link.capacity;
  work_ += link.members.size();
  auto kept = link.members.begin();
  for (const Member member : link.members) {
    const Flow& flow = flows_[member.flow];
    if (flow.removed) continue;
    *kept++ = member;
    link.free -= flow.rate * member.load;
    if (flow.bottleneck == index) dirty_.push_back(member.flow);
  }
  link.members.erase(kept, link.members.end());
}

void FlowSolver::affect(FlowId id) {
  Flow& flow = flows_[id];
  if (flow.affected || flow.removed) return;
  flow.affected = true;
  flow.old_rate = flow.rate;
  affected_.push_back(id);
  for (const auto [index, load] : flow.uses) {
    Link& link = links_[index];
    if (link.affected++ == 0) {
      touched_.push_back(index);
      link.was_full = is_full(link.free, link.capacity);
    }
    link.free += flow.rate * load;
  }
}

/// A flow can only change those that share a link with it and do not come before it.
void FlowSolver::affect_all_downstream() {
  for (std::size_t next = 0; next < affected_.size(); ++next) {
    const Flow& flow = flows_[affected_[next]];
    for (const LinkUse& use : flow.uses) {
      const Link& link = links_[use.link];
      if (link.affected == link.members.size()) continue;
      work_ += link.members.size();
      for (const Member& member : link.members) {
        if (flows_[member.flow].share.priority >= flow.share.priority) affect(member.flow);
      }
    }
  }
}

void FlowSolver::find_displaced(std::uint32_t index) {
  const auto takes_from = [](const Flow& taker, const Flow& other) {
    if (taker.rate == 0) return false;
    if (taker.share.priority != other.share.priority) return taker.share.priority > other.share.priority;
    return taker.rate * other.share.weight > other.rate * taker.share.weight * (1 + kTolerance);
  };
  const Link& link = links_[index];
  const Flow* greediest = nullptr;
  const Flow* neediest = nullptr;  // Among the affected flows that have their bottleneck here.
  for (const Member& member : link.members) {
    const Flow& flow = flows_[member.flow];
    if (flow.rate > 0 && (greediest == nullptr || takes_from(flow, *greediest))) greediest = &flow;
    if (!flow.affected || flow.bottleneck != index) continue;
    if (neediest == nullptr || flow.share.priority < neediest->share.priority) neediest = &flow;
  }
  const bool full = is_full(link.left, link.capacity) && greediest != nullptr;
  for (const Member& member : link.members) {
    const Flow& flow = flows_[member.flow];
    if (flow.affected) continue;
    if ((neediest != nullptr && takes_from(flow, *neediest)) ||
        (flow.bottleneck == index && (!full || takes_from(*greediest, flow)))) {
      displaced_.push_back(member.flow);
    }
  }
  work_ += link.members.size();
}

bool FlowSolver::affect_those_displaced() {
  displaced_.clear();
  for (const std::uint32_t index : touched_) {
    const Link& link = links_[index];
    if (link.affected < link.members.size() && (link.was_full || is_full(link.left, link.capacity)))
      find_displaced(index);
  }
  for (const FlowId flow : displaced_) affect(flow);
  return !displaced_.empty();
}

std::span<const FlowId> FlowSolver::solve() {
  changed_.clear();
  work_ += kWorkPerSolve;
  for (const std::uint32_t link : loosened_) tidy(link);
  for (const FlowId flow : dirty_) affect(flow);
  free_ids_.insert(free_ids_.end(), removed_.rbegin(), removed_.rend());
  loosened_.clear();
  dirty_.clear();
  removed_.clear();

  for (int round = uses_ <= kFewUses ? kMostRounds : 0; !affected_.empty(); ++round) {
    if (round == kMostRounds) affect_all_downstream();
    fill();
    if (round == kMostRounds || !affect_those_displaced()) break;
  }

  for (const std::uint32_t link : touched_) {
    links_[link].free = links_[link].left;
    links_[link].affected = 0;
  }
  for (const FlowId id : affected_) {
    Flow& flow = flows_[id];
    flow.affected = false;
    if (flow.rate != flow.old_rate) changed_.push_back(id);
  }
  touched_.clear();
  affected_.clear();
  return changed_;
}

}  // namespace echelon::sim
