#pragma once

#include "sim/network/fluid_network.h"
#include "sim/packet/hosts.h"

namespace echelon::sim {

/// Moves flows as NCCL's messages, and those as packets. What a flow sends inside hosts stays fluid, and it
/// ends when both parts have. The traffic must have been built for packets.
class PacketNetwork final : public Network {
 public:
  struct Options {
    int classes = 1;
    std::vector<Hosts::Plugin> plugins;  ///< By job.
    std::uint64_t seed = 0;
    std::function<void(double bytes)> on_progress;  ///< With all that has been received.
  };

  PacketNetwork(const Topology& topology, const Traffic& traffic, Options options);

  /// Ends the warm-up, with no flow running. Times, counters and faults then count from here, while the NICs
  /// and the plugin stay as they are.
  void begin_the_run();

  FlowId start(const FlowShape& shape, double bytes, const Treatment& treatment, const Origin& origin,
               double now) override;
  void treat(FlowId flow, const Treatment& treatment) override;
  double remaining(FlowId flow, double now) const override;
  const FlowShape* shape_of(FlowId flow, std::uint32_t owner) const override;
  double next_event(double limit) override;
  std::span<const Finished> finish_due(double time) override;
  void settle(double now) override { inside_.settle(now); }

  std::uint64_t work() const override { return events_run_; }
  std::vector<LinkCounters> counters(std::span<const double> started, double time) const override;
  double take_recent_peak(std::uint32_t link) override { return nics_.switches.take_recent_peak(link); }

 private:
  struct Flow final : MessageStream::Owner {
    void on_received(std::uint32_t bytes) override;

    PacketNetwork* network = nullptr;
    FlowId id = 0;
    const FlowShape* shape = nullptr;  // Null once it has ended.
    std::uint32_t owner = 0;
    double bytes = 0;
    std::uint64_t to_send = 0;  // Over all its hops.
    std::uint64_t to_receive = 0;
    std::optional<FlowId> inside;
    std::vector<MessageStream> streams;
  };

  void add_streams(Flow& flow, const Origin& origin);
  void link_streams(Flow& flow);

  const Topology& topology_;
  const Traffic& traffic_;
  const Options options_;
  EventQueue events_;
  Nics nics_;
  Hosts hosts_;
  FluidNetwork inside_;
  std::vector<FlowShape> inside_shapes_;  // By flow of the traffic.
  std::deque<Flow> flows_;
  std::vector<FlowId> unused_;
  std::vector<FlowId> ended_;
  std::vector<Finished> finished_;
  Picoseconds began_ = 0;
  std::uint64_t events_run_ = 0;
  double received_ = 0;
};

}  // namespace echelon::sim
