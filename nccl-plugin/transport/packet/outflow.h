#pragma once

#include <boost/circular_buffer.hpp>
#include <memory>
#include <utility>

#include "nccl-plugin/transport/packet/congestion.h"
#include "nccl-plugin/transport/packet/flow_paths.h"
#include "nccl-plugin/transport/packet/packets.h"
#include "scheduler/operation/priority.h"

namespace echelon::plugin {

/// The sending half of a reliable stream of packets. Only what was lost is sent again. Reads no clock.
class Outflow {
 public:
  /// Part of a message. Its memory is read until the piece is done.
  struct Piece {
    Frame bytes;
    std::uint32_t offset = 0;
    std::uint32_t message_size = 0;
    std::uint16_t buffer = 0;
    Priority priority;
  };

  struct Outgoing {
    PacketHeader header;
    Frame payload;
    std::uint16_t port;  ///< Added to the flow's first source port.
  };

  /// With no `paths`, it keeps one source port.
  Outflow(std::size_t largest_payload, std::unique_ptr<FlowPaths> paths)
      : largest_payload_(largest_payload), paths_(std::move(paths)) {}

  void push(const Piece& piece);
  /// How many pieces have been acknowledged whole since the last call. They finish in order.
  std::uint32_t take_done() { return std::exchange(done_, 0); }
  bool is_idle() const { return waiting_.empty() && window_.empty(); }
  /// Of the oldest piece that is not done, or of a later one that is more urgent.
  Priority priority() const { return priority_; }

  bool can_send();
  /// The header lacks the association and the flow.
  Outgoing next(Nanoseconds now);
  /// False if no honest peer could have sent it.
  bool on_acknowledgement(const Packet& packet, Nanoseconds now);
  void check_timer(Nanoseconds now);
  /// For how long probes have gone unanswered. A pause of this process adds nothing to it.
  Nanoseconds stalled_for() const { return stalled_for_; }

 private:
  enum class State : std::uint8_t { in_flight, lost, delivered };

  struct Segment {
    Piece piece;
    bool ends_its_piece;
    State state;
    std::uint32_t serial;
    FlowPaths::Ticket ticket;
    Nanoseconds sent_at;
  };

  struct Transmission {
    std::uint32_t sequence;
    std::uint32_t serial;
    Nanoseconds at;
  };

  std::uint32_t limit() const { return std::min(congestion_.packets(), peers_window_); }
  Segment* find(std::uint32_t sequence);
  std::uint32_t cut_segment(Nanoseconds now);
  std::uint32_t deliver(Segment& segment, Nanoseconds now);
  void declare_lost(std::uint32_t sequence);
  bool is_lost(const Segment& segment, Nanoseconds now) const;
  void find_losses(Nanoseconds now);
  void retire();

  const std::size_t largest_payload_;
  std::unique_ptr<FlowPaths> paths_;
  CongestionWindow congestion_;
  Priority priority_;
  boost::circular_buffer<Piece> waiting_;
  boost::circular_buffer<Segment> window_;
  boost::circular_buffer<Transmission> transmissions_;  // With consecutive serials.
  boost::circular_buffer<std::uint32_t> lost_;
  std::uint32_t first_sequence_ = kFirstNumber;
  std::uint32_t next_serial_ = kFirstNumber;
  std::uint32_t highest_seen_ = kFirstNumber - 1;
  /// For each path: the latest packet that it has delivered.
  std::array<std::pair<std::uint16_t, std::uint32_t>, PathSet::kMostPaths> latest_on_{};
  std::uint64_t waiting_bytes_ = 0;
  std::uint32_t round_ends_ = kFirstNumber;
  std::uint32_t in_flight_ = 0;
  std::uint32_t peers_window_ = 32;
  std::uint32_t marks_ = 0;
  std::uint32_t unrequested_ = 0;  // Packets since one asked to be acknowledged.
  std::uint32_t done_ = 0;

  Nanoseconds timer_began_{0};
  Nanoseconds stalled_for_{0};
  int probes_ = 0;
  bool owes_a_probe_ = false;
};

}  // namespace echelon::plugin
