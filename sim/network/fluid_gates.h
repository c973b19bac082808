#pragma once

#include "sim/network/traffic.h"

namespace echelon::sim {

/// The plugin's gates, in the long run: each serves its most urgent flows first and leaves the others the
/// rest, or their floor. Each job has its own. Caps depend on rates and rates on caps, so the caller
/// alternates adjust() and FlowSolver::solve() until they settle.
class FluidGates {
 public:
  FluidGates(const Traffic& traffic, FlowSolver& solver);

  void add(FlowId flow, std::span<const LinkUse> gates, double deadline);
  void remove(FlowId flow);
  void set_deadline(FlowId flow, double deadline);
  void on_rate_changed(FlowId flow);

  /// Resets the caps at every gate where something changed. False if that moved none.
  bool adjust();
  /// On the scale of FlowSolver::work().
  std::uint64_t work() const { return work_; }

 private:
  struct Member {
    FlowId flow;
    float load;
    double cap;
  };

  struct Site {
    std::vector<Member> members;
    bool marked = false;
  };

  struct Flow {
    std::span<const LinkUse> gates;
    double deadline = 0;

    bool has_rate = false;
    bool recap = false;
  };

  void mark(std::uint32_t gate);
  void adjust(std::uint32_t gate);
  void set_cap(Member& member, double cap, double tolerance);

  const Traffic& traffic_;
  FlowSolver& solver_;
  std::vector<Site> sites_;
  std::vector<Flow> flows_;
  std::vector<std::uint32_t> marked_;
  std::vector<FlowId> recapped_;
  std::vector<FlowId> new_;
  std::uint64_t work_ = 0;
};

}  // namespace echelon::sim
