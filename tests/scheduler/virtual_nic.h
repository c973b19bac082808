#pragma once

#include <deque>
#include <limits>
#include <random>

#include "scheduler/gate/gate.h"

namespace echelon::testing {

/// A gate in front of one link, in virtual time. Each communicator has a proxy thread, which polls its
/// connections in turn and keeps NCCL's window of messages open on each.
class VirtualNic {
 public:
  static constexpr std::uint64_t kEndless = std::numeric_limits<std::int64_t>::max();

  struct Shape {
    BitRate rate;
    std::optional<BitRate> nominal;  ///< What the gate is told.
    bool serves_in_turn = true;      ///< As an RDMA NIC does its queue pairs. Otherwise it has one queue.
    bool is_gated = true;
    GateConfig config;
  };

  struct Flow {
    Nanoseconds round_trip{0};
    std::uint64_t backlog = 0;  ///< Not yet handed to the plugin.
    std::uint64_t message_bytes = 512 << 10;
    std::uint64_t window = 4 << 20;
    std::optional<BitRate> far_bottleneck;
    bool answered = true;  ///< False: its peer has stopped.
    std::uint64_t delivered = 0;
    Nanoseconds last_delivery{0};

    bool is_idle() const { return backlog + open == 0; }

   private:
    friend VirtualNic;

    struct Chunk {
      Gate::Grant grant;
      std::uint64_t unsent;
      std::uint64_t ends_a_message_of;
      double acknowledged_at = std::numeric_limits<double>::infinity();
    };

    std::unique_ptr<Gate::Connection> connection;
    std::deque<std::uint64_t> messages;
    std::uint64_t posted_of_the_first = 0;
    std::uint64_t ready = 0;
    std::uint64_t open = 0;
    std::deque<Chunk> chunks;
    std::size_t sent_chunks = 0;
    double far_free_at = 0;
  };

  struct Thread {
    CommunicatorId communicator;
    Priority priority;
    Nanoseconds loop;  ///< Each turn takes this, give or take a tenth.
    bool polled = true;
    Nanoseconds next_poll{0};
    std::deque<Flow> flows;

    std::uint64_t delivered() const;
  };

  explicit VirtualNic(const Shape& shape, unsigned seed = 0) : shape_(shape), random_(seed) {}

  /// The priority's scope is the number of its process.
  Thread& add_thread(Priority priority, Nanoseconds loop);
  Flow& add_flow(Thread& thread, Nanoseconds round_trip, std::uint64_t backlog);
  void set_rate(BitRate rate) { shape_.rate = rate; }

  /// Deliveries count from its start. Returns the bytes that left the NIC.
  double run_for(Nanoseconds span);
  /// Hands the flow one message, and returns how long it took.
  Nanoseconds time_a_send(Flow& flow, std::uint64_t bytes);
  /// The bytes that wait at the NIC.
  std::uint64_t queued() const { return queued_; }

  const std::unique_ptr<GateTable> table = std::make_unique<GateTable>();

 private:
  void step(Nanoseconds limit);
  void transmit(double until);
  void poll(const Thread& thread, Flow& flow);

  Shape shape_;
  std::mt19937 random_;
  Nanoseconds now_ = std::chrono::seconds(1);
  double free_at_ = 0;
  double carried_ = 0;
  std::uint64_t queued_ = 0;
  std::deque<Gate> gates_;
  std::deque<Thread> threads_;
  std::deque<Flow*> to_serve_;  // A flow for each chunk, or in turn for each flow with any.
};

}  // namespace echelon::testing
