#pragma once

#include <optional>

#include "sim/network/fluid_gates.h"
#include "sim/network/network.h"
#include "sim/network/time_queue.h"

namespace echelon::sim {

/// Gives each flow a rate, with no queues. Gates are taken to keep their order perfectly.
class FluidNetwork final : public Network {
 public:
  /// A flow of a large coflow keeps its share after it ends, for up to this part of its time.
  /// Their ends then share a few solves, where each would otherwise rework all of the others.
  static constexpr double kLinger = 0.005;

  FluidNetwork(const Traffic& traffic, bool gated);

  FlowId start(const FlowShape& shape, double bytes, const Treatment& treatment, const Origin& origin,
               double now) override;
  void treat(FlowId flow, const Treatment& treatment) override;
  double remaining(FlowId flow, double now) const override;
  const FlowShape* shape_of(FlowId flow, std::uint32_t owner) const override;
  double next_event(double /*limit*/) override { return std::min(ends_.earliest(), linger_until_); }
  std::span<const Finished> finish_due(double time) override;
  void stop_lingering() override { linger_until_ = lingering_.empty() ? kInfinity : 0; }
  void settle(double now) override;
  std::uint64_t work() const override { return solver_.work() + (gates_ ? gates_->work() : 0); }
  std::vector<LinkCounters> counters(std::span<const double> started, double time) const override;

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
