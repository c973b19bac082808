#pragma once

#include <optional>

#include "sim/network/fluid_gates.h"
#include "sim/network/time_queue.h"

namespace echelon::sim {

/// How the fabric and, where there are any, the gates treat a flow.
struct Treatment {
  Share share;
  double deadline = 0;  ///< Lower goes first.
};

/// Moves flows' bytes through time, in seconds. Changes take effect at the next settle().
class Network {
 public:
  /// A flow of a large coflow keeps its share after it ends, for up to this part of its time.
  /// Their ends then share a few solves, where each would otherwise rework all of the others.
  static constexpr double kLinger = 0.005;

  struct Finished {
    std::uint32_t owner;
    double latency;
  };

  Network(const Traffic& traffic, bool gated);

  FlowId start(const FlowShape& shape, double bytes, const Treatment& treatment, std::uint32_t owner,
               bool may_linger, double now);
  void treat(FlowId flow, const Treatment& treatment);
  /// Zero once a flow has ended, until its id is given out again.
  double remaining(FlowId flow, double now) const;
  /// Null unless the flow is running for that owner.
  const FlowShape* shape_of(FlowId flow, std::uint32_t owner) const;

  /// Calls `visit(shape, remaining)`.
  template <typename Visitor>
  void for_each_running(double now, Visitor visit) const {
    for (FlowId flow = 0; flow < flows_.size(); ++flow) {
      if (flows_[flow].shape != nullptr) visit(*flows_[flow].shape, remaining(flow, now));
    }
  }

  double next_event() const { return std::min(ends_.earliest(), linger_until_); }
  /// Ends the flows that are due by `time`. The result is valid until the next call.
  std::span<const Finished> finish_due(double time);
  void stop_lingering() { linger_until_ = lingering_.empty() ? kInfinity : 0; }
  void settle(double now);

  std::uint64_t work() const { return solver_.work() + (gates_ ? gates_->work() : 0); }

 private:
  struct Flow {
    const FlowShape* shape;  // Null once it has ended.
    double remaining;        // At `updated`.
    double rate;
    double updated;
    double began;
    std::uint32_t owner;
    bool may_linger;
  };

  void remove(FlowId flow);
  void apply_rates(double now);

  const Traffic& traffic_;
  FlowSolver solver_;
  std::optional<FluidGates> gates_;
  std::vector<Flow> flows_;
  TimeQueue ends_;
  std::vector<FlowId> due_;
  std::vector<Finished> finished_;
  std::vector<FlowId> lingering_;
  double linger_until_ = kInfinity;
  bool changed_ = false;
};

}  // namespace echelon::sim
