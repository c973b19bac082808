#pragma once

#include <deque>
#include <string>

#include "scheduler/paths/path_set.h"

namespace echelon::plugin {

/// The paths of one flow of packets. A path is just a source port, so opening or replacing one costs nothing.
/// Packets take them in trains, which are the chooser's chunks. Reads no clock.
class FlowPaths {
 public:
  /// What a packet is sent with, and has to be reported with.
  struct Ticket {
    std::uint32_t train = 0;  ///< 0 if the flow does not spread.
    std::uint16_t port = 0;   ///< Added to the flow's first source port.
    std::uint8_t path = 0;
  };

  /// `nic_of_the_peer` is its address, and `peer` its name in the log.
  FlowPaths(NicPaths& nic, std::string nic_of_the_peer, std::string peer, Nanoseconds round_trip)
      : set_(nic, std::move(nic_of_the_peer)), peer_(std::move(peer)) {
    set_.set_round_trip(round_trip);
  }

  bool spreads() const { return set_.spreads(); }
  bool has_ended_a_train() const { return set_.spreads() && train_left_ == 0; }
  bool has_room() { return train_left_ > 0 || !set_.spreads() || set_.chooser().room() > 0; }
  /// For a new packet. `left_in_its_piece` includes it, and `waiting` also the later pieces.
  Ticket issue(std::size_t bytes, std::size_t left_in_its_piece, std::uint64_t waiting, Nanoseconds now);
  /// For one that goes again. After a long silence each takes a port that has not been tried.
  Ticket reissue(Ticket ticket, Nanoseconds silence);

  void on_delivered(Ticket ticket, std::size_t bytes, Nanoseconds now);
  void on_lost(Ticket ticket);
  /// After each acknowledgement.
  void on_progress(std::uint64_t in_flight, int routers, Nanoseconds now);
  void on_poll(Nanoseconds now) { set_.chooser().on_poll(now); }

 private:
  struct Train {
    std::uint32_t number;
    std::size_t undelivered;
  };

  struct Path {
    std::uint16_t port = 0;
    std::deque<Train> trains;
    std::uint32_t lost_train = 0;  // One that lost a packet since the path last delivered any.
  };

  void move(std::size_t path, std::uint16_t port);
  void leave(std::size_t path, std::uint16_t port);
  Ticket with_a_port(Ticket ticket);
  std::uint16_t new_port() { return last_port_ += 1021; }

  PathSet set_;
  const std::string peer_;
  std::array<Path, PathSet::kMostPaths> paths_;
  std::uint16_t last_port_ = 0;
  Ticket train_;
  std::size_t train_left_ = 0;
  std::uint8_t working_path_ = 0;  // The latest to deliver.
  std::uint64_t delivered_ = 0;    // Since the last report.
  bool was_busy_ = false;
  bool is_searching_ = false;

  /// A path that was left. A paused peer or a full queue can look like a failure, so it gets a few more
  /// packets.
  struct Suspect {
    std::uint16_t port;
    int to_send = 3;
    int to_lose = 3;
  };
  std::optional<Suspect> suspect_;
};

}  // namespace echelon::plugin
