#pragma once

#include <boost/container/small_vector.hpp>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

namespace echelon::sim {

using FlowId = std::uint32_t;
constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

/// A flow at rate r takes r x load of the link. A ring that crosses a link twice has a load of 2.
struct LinkUse {
  std::uint32_t link;
  float load;
};

struct Share {
  double priority = 0;  ///< Lower goes first, strictly.
  double weight = 1;    ///< Among equal priorities.
  friend bool operator==(const Share&, const Share&) = default;
};

/// Divides links among flows: by priority, and within one by weighted max-min fairness.
///
/// After solve(), no link is overfull, and each flow is at its cap or has a bottleneck: a full link
/// on which no flow that moves has a later priority, or the same one and more rate for its weight.
/// Only one set of rates has that property. solve() reworks the flows that changed with the others
/// held still, and draws in a neighbour only if its bottleneck is lost. Rates are in bytes a second.
class FlowSolver {
 public:
  explicit FlowSolver(std::span<const double> capacities);

  /// `uses` must outlive the flow, and name at least one link and none twice.
  FlowId add(std::span<const LinkUse> uses, const Share& share);
  /// The id is given out again only after the next solve().
  void remove(FlowId flow);
  void set_share(FlowId flow, const Share& share);
  void set_cap(FlowId flow, double cap);

  /// Returns the flows whose rates changed, valid until the next call.
  std::span<const FlowId> solve();

  double rate(FlowId flow) const { return flows_[flow].rate; }
  /// kNone for a flow at its cap.
  std::uint32_t bottleneck(FlowId flow) const { return flows_[flow].bottleneck; }
  /// Link visits so far: a measure of effort that does not depend on the machine.
  std::uint64_t work() const { return work_; }

 private:
  struct Flow {
    std::span<const LinkUse> uses;
    Share share;
    double cap = kInfinity;
    double rate = 0;
    double old_rate = 0;
    std::uint32_t bottleneck = kNone;
    bool affected = false;
    bool rising = false;
    bool removed = false;
  };

  struct Member {
    FlowId flow;
    float load;
  };

  struct Link {
    double capacity = 0;
    double free = 0;    // Between solves, of all flows; during one, of those that are held still.
    double left = 0;    // What fill() has not yet given out.
    double weight = 0;  // Of the rising flows.
    std::uint32_t rising = 0;
    std::uint32_t affected = 0;
    bool was_full = false;
    bool loosened = false;
    bool queued = false;
    boost::container::small_vector<Member, 2> members;
  };

  /// The level (rate over weight) at which a link fills, or a flow meets a limit of its own.
  struct Limit {
    double level;
    std::uint32_t index;
    bool is_link;
    bool operator<(const Limit& other) const { return level > other.level; }
  };

  void loosen_links_of(const Flow& flow);
  void tidy(std::uint32_t link);
  void affect(FlowId flow);
  void affect_all_downstream();
  bool affect_those_displaced();
  void find_displaced(std::uint32_t link);
  void fill();
  void fill_alone(Flow& flow);
  void fill_tier(std::span<const FlowId> tier);
  void freeze(Flow& flow, double level);

  std::vector<Flow> flows_;
  std::vector<Link> links_;
  std::vector<FlowId> free_ids_;
  std::vector<FlowId> removed_;
  std::vector<FlowId> dirty_;
  std::vector<std::uint32_t> loosened_;
  std::vector<FlowId> affected_;
  std::vector<std::uint32_t> touched_;
  std::vector<FlowId> displaced_;
  std::vector<FlowId> changed_;
  std::vector<Limit> limits_;
  std::size_t rising_ = 0;
  std::size_t uses_ = 0;
  std::uint64_t work_ = 0;
};

}  // namespace echelon::sim
