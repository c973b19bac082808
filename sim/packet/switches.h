#pragma once

#include "sim/network/network.h"
#include "sim/packet/event_queue.h"
#include "sim/packet/ingress_buffer.h"
#include "sim/packet/routes.h"

namespace echelon::sim {

struct Train;

class TrainSink {
 public:
  virtual void on_train(const Train& train) = 0;

 protected:
  ~TrainSink() = default;
};

/// Packets of one queue pair that leave back to back, and are simulated as one. Its first packet may leave a
/// switch before its last has come, so on an idle route it takes just as long as its packets would.
struct Train {
  TrainSink* sink = nullptr;
  const RouteStep* step = nullptr;
  std::uint64_t offset = 0;  ///< In its queue pair's bytes.
  std::uint32_t bytes = 0;
  std::uint8_t traffic_class = 0;
  bool is_repeated = false;
  bool is_marked = false;
};

/// A NIC's port. It is asked whenever its link is free, so nothing queues before a NIC's link.
class TrainSource {
 public:
  virtual bool take(int traffic_class, Train& train) = 0;

 protected:
  ~TrainSource() = default;
};

/// The switches and links. Trains of one class on one route arrive in order, or not at all.
class Switches final : private EventHandler {
 public:
  Switches(const Topology& topology, int classes, EventQueue& events);

  /// The most bytes in a train on a topology's network.
  static std::uint32_t train_bytes(const Topology& topology);
  std::uint32_t train_bytes() const { return train_bytes_; }

  void attach(LinkIndex link, TrainSource& source) { ports_[link].source = &source; }
  /// Starts the link's next train, now or as soon as it is free.
  void serve(LinkIndex link);
  /// For both directions.
  void set_condition(LinkIndex link, double speed, double loss);

  /// How long an acknowledgement takes now. It waits behind its class, and is too small to hold anything up.
  Picoseconds delay_on(const RouteStep& route, int traffic_class) const;
  Picoseconds latency_of(const RouteStep& route) const;
  double loss_on(const RouteStep& route) const;

  /// By link.
  std::vector<LinkCounters> counters() const;
  void reset_counters();
  /// The link's longest queue since the last call.
  double take_recent_peak(LinkIndex link);

 private:
  enum Event { kFree, kEntered, kDelivered, kPause, kResume, kCredit };

  struct Travelling : Train {
    LinkIndex came_over = kNone;
    std::uint32_t next = kNone;  // In its queue.
  };

  /// Of one link and class.
  struct Queue {
    std::uint32_t first = kNone;
    std::uint32_t last = kNone;
    std::int64_t bytes = 0;
    std::int64_t credit = 0;  // It may send while this is above zero.
    bool is_paused = false;
    double served = 0;  // Bytes over its weight.
    IngressBuffer beyond;
  };

  struct Port {
    double picoseconds_per_byte = 0;
    Picoseconds latency = 0;
    Picoseconds free_at = 0;
    NodeIndex from = 0;
    NodeIndex to = 0;
    TrainSource* source = nullptr;
    bool is_awaited = false;  // An event will come when it is free.
    int paused_classes = 0;
    double loss = 0;
    std::int64_t headroom = 0;
    std::int64_t queued = 0;
    std::int64_t recent_peak = 0;
    double least_marked = kInfinity;
    double all_marked = kInfinity;
    double served = 0;  // That of the queue that it served last.
    Picoseconds paused_since = 0;
    LinkCounters counters;
  };

  struct Switch {
    std::int64_t free = 0;
    std::uint32_t turn = 0;
  };

  void on_event(int kind, std::uint64_t value) override;
  Queue& queue_of(LinkIndex link, int traffic_class) { return queues_[link * classes_ + traffic_class]; }
  bool send_from(LinkIndex link, int traffic_class);
  bool send_by_weight(LinkIndex link);
  void transmit(LinkIndex link, std::uint32_t id);
  void mark(Port& port, std::int64_t behind, Train& train);
  void enter(std::uint32_t id);
  bool admit(const Travelling& train, const Queue& queue);
  void release(const Travelling& train);
  void on_pause(std::uint32_t queue, bool is_paused);
  std::uint32_t packets_in(const Train& train) const { return (train.bytes + mtu_ - 1) / mtu_; }

  const Topology& topology_;
  const FabricRules& rules_;
  EventQueue& events_;
  const std::uint32_t classes_;
  const std::uint32_t mtu_;
  const std::uint32_t train_bytes_;
  std::vector<Port> ports_;  // By link.
  std::vector<Queue> queues_;
  std::vector<Switch> switches_;  // By node.
  std::vector<Travelling> trains_;
  std::vector<std::uint32_t> unused_;
};

}  // namespace echelon::sim
