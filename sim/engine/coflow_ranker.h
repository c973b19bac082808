#pragma once

#include "sim/engine/flow_tracker.h"
#include "sim/network/network.h"

namespace echelon::sim {

/// Applies a CoflowOrder to the running transfers. Groups are strictly ordered. Within one, flows share
/// in proportion to what they have left, so that they end together, as under Varys's MADD; under
/// least_tardiness only those with equal ideal finishes do, and earlier ones go first.
///
/// Groups are ordered anew when a transfer that shares a link starts or ends. That costs as much as all
/// running flows, so it draws on a credit that events earn. Small runs never exhaust it. In large ones a
/// newcomer is slotted in by its own key until the next ordering.
class CoflowRanker {
 public:
  CoflowRanker(const Traffic& traffic, const Scheduling& scheduling, Network& network);

  /// `owner` is the transfer's in the network. Its flows are added one by one.
  void add(std::uint32_t owner, std::uint32_t job, TaskIndex task, const Pattern& pattern,
           const FlowTracker& tracker);
  void add_flow(std::uint32_t owner, FlowId flow) { transfers_[owner].flows.push_back(flow); }

  void remove(std::uint32_t owner);

  void rank(double now);
  bool skipped() const { return skipped_; }

 private:
  struct Running {
    const Pattern* pattern;
    const FlowTracker* tracker;
    TaskIndex task;
    std::uint64_t group;
    double ideal_finish;
    std::uint64_t serial;
    std::size_t position;  // In `running_`.
    std::size_t size;      // Link uses.
    std::vector<FlowId> flows;
  };

  void rank(std::vector<std::uint32_t>& owners, double now);
  void treat(std::span<const std::uint32_t> owners, const Backlog& backlog, double& key, double now);

  const Traffic& traffic_;
  const Scheduling& scheduling_;
  Network& network_;
  CoflowOrder order_;
  std::vector<Running> transfers_;  // By owner.
  std::vector<std::uint32_t> running_;
  std::vector<std::uint32_t> newcomers_;
  std::vector<Backlog::Piece> pieces_;
  std::vector<int> users_;  // By link: the flows of running transfers.
  std::vector<int> depth_;  // By link: how many groups in a row come first there.
  std::uint64_t serial_ = 0;
  std::size_t size_ = 0;
  double credit_;
  bool stale_ = false;
  bool skipped_ = false;
};

}  // namespace echelon::sim
