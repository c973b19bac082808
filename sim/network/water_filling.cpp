// The part of FlowSolver that finds rates for the affected flows, from what the others leave.

#include <algorithm>

#include "sim/network/flow_solver.h"

namespace echelon::sim {
namespace {

/// Rounding leaves crumbs on a full link, which a flow of later priority must not live on.
double usable(double left, double capacity) { return left > 1e-10 * capacity ? left : 0; }

}  // namespace

void FlowSolver::fill() {
  for (const std::uint32_t link : touched_) links_[link].left = links_[link].free;
  const auto earlier = [&](FlowId a, FlowId b) {
    return flows_[a].share.priority < flows_[b].share.priority;
  };
  if (!std::is_sorted(affected_.begin(), affected_.end(), earlier))
    std::sort(affected_.begin(), affected_.end(), earlier);
  for (auto first = affected_.begin(); first != affected_.end();) {
    const auto last =
        std::find_if(first + 1, affected_.end(), [&](FlowId flow) { return earlier(*first, flow); });
    last - first == 1 ? fill_alone(flows_[*first]) : fill_tier({first, last});
    first = last;
  }
}

void FlowSolver::fill_alone(Flow& flow) {
  flow.rate = flow.cap;
  flow.bottleneck = kNone;
  work_ += flow.uses.size();
  for (const auto [index, load] : flow.uses) {
    const double left = usable(links_[index].left, links_[index].capacity);
    if (left >= flow.rate * load) continue;
    flow.rate = left / load;
    flow.bottleneck = index;
    if (left == 0) return;
  }
  for (const auto [index, load] : flow.uses) links_[index].left -= flow.rate * load;
}

void FlowSolver::freeze(Flow& flow, double level) {
  flow.rising = false;
  --rising_;
  flow.rate = level * flow.share.weight;
  for (const auto [index, load] : flow.uses) {
    Link& link = links_[index];
    link.left -= flow.rate * load;
    link.weight -= flow.share.weight * load;
    --link.rising;
  }
}

/// Raises the tier's level, and freezes each flow as it meets its first limit.
void FlowSolver::fill_tier(std::span<const FlowId> tier) {
  rising_ = tier.size();
  for (const FlowId id : tier) {
    Flow& flow = flows_[id];
    flow.rising = true;
    work_ += 3 * flow.uses.size() + 2;
    for (const auto [index, load] : flow.uses) {
      Link& link = links_[index];
      if (link.rising++ == 0) {
        link.left = usable(link.left, link.capacity);
        link.weight = 0;
        link.queued = false;
      }
      link.weight += flow.share.weight * load;
    }
  }

  limits_.clear();
  for (const FlowId id : tier) {
    Flow& flow = flows_[id];
    double own = flow.cap;
    bool shares = false;
    flow.bottleneck = kNone;
    for (const auto [index, load] : flow.uses) {
      Link& link = links_[index];
      if (link.rising > 1) {
        shares = true;
        if (!link.queued) limits_.push_back({link.left / link.weight, index, true});
        link.queued = true;
      } else if (link.left < own * load) {
        own = link.left / load;
        flow.bottleneck = index;
      }
    }
    if (!shares) {
      freeze(flow, own / flow.share.weight);
    } else if (own < kInfinity) {
      limits_.push_back({own / flow.share.weight, id, false});
    }
  }

  // A link's level only rises as flows freeze, so a stale entry is put back when it comes to the top.
  std::make_heap(limits_.begin(), limits_.end());
  while (rising_ > 0) {
    std::pop_heap(limits_.begin(), limits_.end());
    const auto [level, index, is_link] = limits_.back();
    limits_.pop_back();
    if (!is_link) {
      if (flows_[index].rising) freeze(flows_[index], level);
      continue;
    }
    const Link& link = links_[index];
    if (link.rising == 0) continue;
    if (const double risen = link.left / link.weight; risen > level * (1 + 1e-12)) {
      limits_.push_back({risen, index, true});
      std::push_heap(limits_.begin(), limits_.end());
      continue;
    }
    for (const Member& member : link.members) {
      Flow& flow = flows_[member.flow];
      if (!flow.rising) continue;
      flow.bottleneck = index;
      freeze(flow, level);
    }
  }
}

}  // namespace echelon::sim
