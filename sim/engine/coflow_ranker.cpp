#include "sim/engine/coflow_ranker.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

namespace echelon::sim {
namespace {

// In link uses.
constexpr double kFirstCredit = 4e6;
constexpr double kCreditPerUse = 0.5;
constexpr std::size_t kAlwaysRanked = 256;

}  // namespace

CoflowRanker::CoflowRanker(const Traffic& traffic, const Scheduling& scheduling, Network& network)
    : traffic_(traffic),
      scheduling_(scheduling),
      network_(network),
      order_(scheduling.rule, traffic.capacities.size()),
      users_(traffic.capacities.size()),
      depth_(traffic.capacities.size()),
      credit_(kFirstCredit) {}

void CoflowRanker::add(std::uint32_t owner, std::uint32_t job, TaskIndex task, const Pattern& pattern,
                       const FlowTracker& tracker) {
  if (owner >= transfers_.size()) transfers_.resize(owner + 1);
  Running& running = transfers_[owner];
  running.flows.clear();
  running = {&pattern,
             &tracker,
             task,
             std::uint64_t{job} << 32 | tracker.flow_of(task),
             scheduling_.rule == CoflowOrder::Rule::least_tardiness ? tracker.ideal_finish(task) : 0,
             ++serial_,
             running_.size(),
             0,
             std::move(running.flows)};
  running_.push_back(owner);
  newcomers_.push_back(owner);
  for (const LinkUse& use : traffic_.links_of(pattern)) stale_ = stale_ || users_[use.link] > 0;
  for (const LinkUse& use : traffic_.links_of(pattern)) ++users_[use.link];
}

void CoflowRanker::remove(std::uint32_t owner) {
  const Running& leaving = transfers_[owner];
  transfers_[running_.back()].position = leaving.position;
  running_[leaving.position] = running_.back();
  running_.pop_back();
  size_ -= leaving.size;
  for (const LinkUse& use : traffic_.links_of(*leaving.pattern)) --users_[use.link];
  for (const LinkUse& use : traffic_.links_of(*leaving.pattern)) stale_ = stale_ || users_[use.link] > 0;
}

void CoflowRanker::rank(double now) {
  for (const std::uint32_t owner : newcomers_) {
    Running& running = transfers_[owner];
    size_ += running.size = traffic_.links_of(*running.pattern).size();
    credit_ += kCreditPerUse * static_cast<double>(running.size);
  }
  if (std::exchange(stale_, false)) {
    const double cost = size_ <= kAlwaysRanked ? 0 : static_cast<double>(size_);
    if (credit_ >= cost) {
      credit_ -= cost;
      newcomers_ = running_;
    } else {
      skipped_ = true;
    }
  }
  if (!newcomers_.empty()) rank(newcomers_, now);
  newcomers_.clear();
}

void CoflowRanker::rank(std::vector<std::uint32_t>& owners, double now) {
  std::sort(owners.begin(), owners.end(), [&](std::uint32_t a, std::uint32_t b) {
    const Running &one = transfers_[a], &other = transfers_[b];
    return std::tie(one.group, one.ideal_finish, one.serial) <
           std::tie(other.group, other.ideal_finish, other.serial);
  });
  struct Bounds {
    std::size_t owner;
    std::size_t piece;
  };
  std::vector<Bounds> bounds;
  pieces_.clear();
  for (std::size_t i = 0; i < owners.size(); ++i) {
    Running& running = transfers_[owners[i]];
    if (i == 0 || running.group != transfers_[owners[i - 1]].group) bounds.push_back({i, pieces_.size()});
    std::erase_if(running.flows, [&](FlowId flow) { return network_.shape_of(flow, owners[i]) == nullptr; });
    for (const FlowId flow : running.flows) {
      const double bytes = network_.remaining(flow, now);
      for (const auto [link, load] : traffic_.links_of(*network_.shape_of(flow, owners[i])))
        pieces_.push_back({link, bytes * load / traffic_.capacities[link], running.ideal_finish - now});
    }
  }
  bounds.push_back({owners.size(), pieces_.size()});
  std::vector<Backlog> backlogs;
  for (std::size_t group = 0; group + 1 < bounds.size(); ++group) {
    const Running& first = transfers_[owners[bounds[group].owner]];
    backlogs.push_back({{pieces_.data() + bounds[group].piece, pieces_.data() + bounds[group + 1].piece},
                        first.tracker->tardiness_so_far(first.task)});
  }

  double key = -kInfinity;
  for (const auto [group, own_key] : order_.order(backlogs)) {
    key = std::max(key, own_key);
    treat({owners.data() + bounds[group].owner, owners.data() + bounds[group + 1].owner}, backlogs[group],
          key, now);
  }
  for (const Backlog::Piece& piece : pieces_) depth_[piece.link] = 0;
}

/// Leaves `key` above every one that it used.
void CoflowRanker::treat(std::span<const std::uint32_t> owners, const Backlog& backlog, double& key,
                         double now) {
  constexpr double kLeastWeight = 1e-4;
  int depth = 0;
  for (const Backlog::Piece& piece : backlog.pieces) depth = std::max(depth, depth_[piece.link]);
  for (const Backlog::Piece& piece : backlog.pieces) depth_[piece.link] = depth + 1;
  double most = 1;
  for (const std::uint32_t owner : owners) {
    for (const FlowId flow : transfers_[owner].flows) most = std::max(most, network_.remaining(flow, now));
  }
  for (std::size_t i = 0; i < owners.size(); ++i) {
    const Running& running = transfers_[owners[i]];
    const double priority = scheduling_.classes ? std::min(depth, *scheduling_.classes - 1) : key;
    for (const FlowId flow : running.flows)
      network_.treat(flow, {{priority, std::max(network_.remaining(flow, now) / most, kLeastWeight)}, key});
    if (i + 1 == owners.size() || transfers_[owners[i + 1]].ideal_finish != running.ideal_finish)
      key = std::nextafter(key, kInfinity);
  }
}

}  // namespace echelon::sim
