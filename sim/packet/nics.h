#pragma once

#include <boost/container/deque.hpp>
#include <boost/container/flat_map.hpp>

#include "sim/packet/dcqcn.h"
#include "sim/packet/switches.h"

namespace echelon::sim {

class Nics;
class NicPort;

/// Both ends of a reliable connection. Each write arrives once and in order. After a loss, everything from
/// the lost packet on goes again. Where switches spray, packets may come in any order, so only the timeout
/// shows a loss.
class QueuePair final : private EventHandler, private TrainSink {
 public:
  class Owner {
   public:
    virtual void on_arrived(std::uint64_t write) = 0;
    virtual void on_acknowledged(std::uint64_t write) = 0;

   protected:
    ~Owner() = default;
  };

  struct Ends {
    NodeIndex from;
    NodeIndex to;
    std::uint64_t hash;
    int traffic_class;
  };

  QueuePair(Nics& nics, const Ends& ends, Owner& owner);

  void post(std::uint64_t write, std::uint32_t bytes);
  /// Nothing more leaves or lands.
  void close();
  /// How long a small write towards the sender takes now.
  Picoseconds delay_back() const;
  Seconds shortest_round_trip() const;
  bool is_cut_off() const;

 private:
  friend class Nics;
  friend class NicPort;

  enum Event { kAcknowledged, kRefused, kNotified, kTimer, kDue };

  struct Write {
    std::uint64_t id;
    std::uint64_t end;
  };

  /// Throws InputError when the retries run out.
  void on_event(int kind, std::uint64_t value) override;
  void on_train(const Train& train) override;
  void find_routes();
  void take(Train& train);
  bool accept(const Train& train);
  void answer(Event event);
  void on_acknowledged(std::uint64_t offset);
  void on_timer();
  void go_back();
  void join_the_port();
  bool wants_a_turn();

  Nics& nics_;
  const Ends ends_;
  Owner& owner_;
  const RouteStep* route_ = nullptr;
  const RouteStep* route_back_ = nullptr;
  NicPort* port_ = nullptr;
  NicPort* listed_at_ = nullptr;
  std::optional<Dcqcn> dcqcn_;
  bool is_closed_ = false;

  // Offsets count its bytes from the first.
  boost::container::deque<Write> writes_;  // Those not acknowledged.
  std::size_t sending_ = 0;                // The one that holds `sent_`.
  std::uint64_t posted_ = 0;
  std::uint64_t sent_ = 0;
  std::uint64_t ever_sent_ = 0;
  std::uint64_t acknowledged_ = 0;
  Picoseconds may_send_at_ = 0;
  Picoseconds times_out_at_ = 0;
  bool has_a_timer_ = false;
  bool is_resting_ = false;  // Until `may_send_at_`.
  int retries_ = 0;

  std::size_t arriving_ = 0;  // The write that holds `received_`.
  std::uint64_t received_ = 0;
  std::uint64_t answered_ = 0;
  std::optional<std::uint64_t> beyond_a_gap_;                       // The latest train's offset, if it was.
  boost::container::flat_map<std::uint64_t, std::uint64_t> early_;  // Sprayed trains, from and to.
  Picoseconds may_notify_at_ = 0;
};

/// Serves the queue pairs of each class in turn, a train each.
class NicPort final : private TrainSource {
 public:
  NicPort(Nics& nics, LinkIndex link);
  void add(QueuePair& pair);

 private:
  bool take(int traffic_class, Train& train) override;

  Nics& nics_;
  LinkIndex link_;
  std::array<boost::container::deque<QueuePair*>, FabricRules::kMostClasses> turns_;
};

/// The cluster's NICs, and the network between them with its faults.
class Nics final : private EventHandler {
 public:
  Nics(const Topology& topology, int classes, EventQueue& events);

  /// It lasts as long as the NICs do.
  QueuePair& open(const QueuePair::Ends& ends, QueuePair::Owner& owner);
  /// Faults' times count from now. Those that hold for the whole run have held from the start.
  void start_the_faults();

  const Topology& topology;
  EventQueue& events;
  Switches switches;
  Routes routes;

 private:
  friend class QueuePair;

  enum Event { kFaultChanged, kReroute };

  void on_event(int kind, std::uint64_t value) override;
  /// What all the faults that held at a time did to a link.
  LinkFault condition_of(LinkIndex link, Picoseconds time) const;

  std::deque<QueuePair> pairs_;
  std::map<LinkIndex, NicPort> ports_;
  std::optional<Picoseconds> faults_began_;
};

}  // namespace echelon::sim
