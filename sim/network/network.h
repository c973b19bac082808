#pragma once

#include <functional>

#include "scheduler/policy/decision.h"
#include "sim/network/traffic.h"

namespace echelon::sim {

/// How the fabric and, where there are any, the gates treat a flow.
struct Treatment {
  Share share;
  double deadline = 0;  ///< Lower goes first.
};

/// What a link has done so far. The flow model knows only the bytes.
struct LinkCounters {
  double bytes = 0;
  double longest_queue = 0;  ///< In bytes, at the switch that sends on it.
  double paused = 0;         ///< In seconds.
  std::uint64_t pauses = 0;
  std::uint64_t marks = 0;  ///< These three count packets.
  std::uint64_t drops = 0;
  std::uint64_t retransmissions = 0;
};

/// Moves flows' bytes through time, in seconds. Changes take effect at the next settle().
class Network {
 public:
  /// Whose a flow is.
  struct Origin {
    std::uint32_t owner = 0;
    bool may_linger = false;  ///< See FluidNetwork.
    std::uint32_t job = 0;
    CommunicatorId communicator = 0;
    std::function<Decision(GpuIndex)> decision_at;  ///< If it is set, each GPU orders the flow for itself.
    bool bars_paths = false;
  };

  struct Finished {
    std::uint32_t owner;
    double latency;
    double latency_passed = 0;  ///< The part of that which was simulated.
  };

  virtual ~Network() = default;

  /// `shape` is one of the traffic's.
  virtual FlowId start(const FlowShape& shape, double bytes, const Treatment& treatment, const Origin& origin,
                       double now) = 0;
  virtual void treat(FlowId flow, const Treatment& treatment) = 0;
  /// Zero once a flow has ended, until its id is given out again.
  virtual double remaining(FlowId flow, double now) const = 0;
  /// Null unless the flow is running for that owner.
  virtual const FlowShape* shape_of(FlowId flow, std::uint32_t owner) const = 0;

  /// No flow ends before the time that it returns. The caller changes nothing before that time or `limit`.
  virtual double next_event(double limit) = 0;
  /// Ends the flows that are due by `time`. The result is valid until the next call.
  virtual std::span<const Finished> finish_due(double time) = 0;
  virtual void stop_lingering() {}
  virtual void settle(double now) = 0;

  virtual std::uint64_t work() const = 0;
  /// By link, at a time up to the next event. `started` has the bytes that each pattern has been given.
  virtual std::vector<LinkCounters> counters(std::span<const double> started, double time) const = 0;
  /// The link's longest queue since the last call.
  virtual double take_recent_peak(std::uint32_t /*link*/) { return 0; }
};

}  // namespace echelon::sim
