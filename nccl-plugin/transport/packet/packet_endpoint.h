#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/transport/packet/inflow.h"
#include "nccl-plugin/transport/packet/neighbours.h"
#include "nccl-plugin/transport/packet/outflow.h"

namespace echelon::plugin {

/// What each end tells the other over the control socket, the receiver first.
struct PacketAddress {
  std::uint64_t secret = 0;
  std::uint32_t association = 0;
  Ipv4 address = 0;
  std::uint16_t udp_port = 0;
  std::uint16_t mtu = 0;
  std::uint8_t lanes = 0;     ///< These two are the sender's to say.
  std::uint8_t top_dscp = 0;  ///< For credits, acknowledgements and keepalives.
  std::uint16_t reserved = 0;
};
static_assert(std::has_unique_object_representations_v<PacketAddress>);

/// One end of a connection. It belongs to its endpoint's lock.
struct Association {
  struct Lane {
    Outflow flow;
    Association& owner;
    std::uint8_t index;
    std::uint8_t dscp;
    bool is_listed = false;
    bool was_warned_of = false;
    std::uint64_t served_at = 0;
  };

  Inbox inbox;
  std::string peer;
  NicPaths* paths = nullptr;  ///< Null if each flow keeps one source port.
  Nanoseconds round_trip{0};  ///< The control socket's shortest.
  PacketAddress mine, theirs;
  std::uint16_t keepalives = 0;
  std::uint8_t top_dscp = 0;
  Neighbours::Hop* hop = nullptr;
  std::deque<Lane> out;
  std::vector<Inflow> in;
  std::uint64_t received_in_epoch = 0;
  bool sends_credits = false;
  bool is_to_acknowledge = false;
  bool was_heard = false;
  std::optional<Failure> failure;
};

/// Runs all connections of one port. Whichever thread calls serve() moves everyone's packets, the most urgent
/// first. Every call needs the lock.
class PacketEndpoint {
 public:
  struct Config {
    InterfaceConfig interface_config;
    Seconds longest_silence;
    double floor_share;
    std::function<Nanoseconds()> clock;
    bool gives_up = true;  ///< After that silence. Otherwise it warns, since a stopped process cannot answer.
  };

  PacketEndpoint(std::unique_ptr<FramePort> port, Config config);

  std::mutex& mutex() { return mutex_; }
  const FramePort& port() const { return *port_; }

  /// Gives it its own address.
  void enter(Association& association);
  /// Once `theirs` is known. It gets a lane for each DSCP.
  void connect(Association& association, std::span<const int> dscps, std::size_t inflows);
  /// Its buffers are not touched afterwards. May be repeated.
  void leave(Association& association) noexcept;

  void push(Association::Lane& lane, const Outflow::Piece& piece);
  void send_keepalive(Association& association);
  void serve();
  /// For a thread that stands in while NCCL does not poll. Returns how long it may sleep.
  Nanoseconds tend();

 private:
  void take(Frame frame);
  void take_data(Association& association, const Packet& packet);
  void send_acknowledgements(Association& association, bool even_if_not_owed, std::uint16_t port_offset = 0);
  void check_timers();
  Association::Lane* next_lane();
  void send_data();
  bool can_reach(Association& association);
  void send(Association& association, PacketHeader header, Frame payload, std::uint8_t dscp,
            std::uint16_t port);
  void fail(Association& association, Failure failure);
  void unlist(Association& association) noexcept;

  std::mutex mutex_;
  const std::unique_ptr<FramePort> port_;
  const Config config_;
  Neighbours neighbours_{*port_, config_.interface_config};
  std::unordered_map<std::uint32_t, Association*> associations_;
  std::uint32_t last_association_ = 0;
  std::vector<Association::Lane*> busy_;
  std::vector<Association*> to_acknowledge_;
  std::vector<std::vector<std::byte>> looped_;  // Frames to itself, which a port would not hear.
  std::uint64_t turns_ = 0;

  Nanoseconds now_{0};
  Nanoseconds active_at_{0};
  // The receive ring is divided among the flows that were sent to in this epoch or the last.
  std::uint64_t epoch_ = 1;
  Nanoseconds epoch_began_{0};
  std::array<std::uint32_t, 2> senders_{};
};

}  // namespace echelon::plugin
