#pragma once

#include <atomic>
#include <list>
#include <map>
#include <optional>

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/base/threads.h"
#include "nccl-plugin/transport/wire.h"

namespace echelon::plugin {

/// Finds peers that have ended, frozen or been cut off. NCCL does not call a plugin whose connections are
/// idle, so a thread of ours shows each peer that this process lives, and listens for the same.
///
/// A peer that has ended fails the connection. A silent one gets a warning, as NCCL's own transports would
/// wait for it, unless ECHELON_PEER_TIMEOUT is set. Only then do signs of life take the data's network, where
/// an unanswered one breaks an RDMA connection for good.
///
/// Silence is counted only while that thread runs. So a job that is suspended as a whole carries on.
class Watchdog {
 public:
  class Vigil;

  explicit Watchdog(const Settings& settings) : settings_(settings) {}

 private:
  struct Watch {
    Watch(Wire& watched, Nanoseconds interval) : wire(watched), keepalive_interval(interval) {}
    bool is_listening() const { return !is_retired && !since_end && !control_socket_is_broken; }

    Wire& wire;
    Nanoseconds keepalive_interval;
    Nanoseconds since_keepalive{0};
    Nanoseconds silence{0};
    ControlSocket::Traffic traffic;  ///< When it was last looked at.
    std::optional<Nanoseconds> since_end;
    bool has_begun = false;  ///< The peer has its end of the connection too.
    bool has_sent_a_keepalive = false;
    bool wants_keepalives = false;  ///< Either end has a timeout.
    bool is_in_doubt = false;       ///< Its control socket was reset before any keepalive.
    bool was_warned_of = false;
    bool said_goodbye = false;
    bool control_socket_is_broken = false;
    bool is_retired = false;
    std::optional<Failure> verdict;
    std::atomic<bool> has_verdict{false};

    std::optional<std::vector<std::byte>> message;  ///< One that is being read.
    std::vector<std::byte> unwritten;
    Nanoseconds hurries_until{0};  ///< Notes come in quick exchanges.
    Nanoseconds tended_at{0};
  };

  Nanoseconds tick();
  void read_control_socket(Watch& watch) const;
  void hear(Watch& watch, std::uint8_t byte) const;
  void tend(Watch& watch) const;
  void check(Watch& watch, Nanoseconds elapsed);
  void check_silence(Watch& watch);
  void heartbeat(Watch& watch) const;
  void show_life(Watch& watch) const;
  void warn(const std::string& message, const Wire& wire, std::string_view kind);
  Nanoseconds wished_interval() const;

  const Settings& settings_;
  std::mutex mutex_;
  std::list<Watch> watches_;
  std::map<std::string, Nanoseconds> warned_at_;  // By host and kind.
  Nanoseconds ticked_at_{0};
  Ticker ticker_{[this] { return tick(); }};
};

/// The watch over one established wire, which must outlive it.
class Watchdog::Vigil {
 public:
  Vigil(std::shared_ptr<Watchdog> watchdog, Wire& wire);
  Vigil(const Vigil&) = delete;
  ~Vigil();

  /// Null while the peer counts as alive.
  const Failure* verdict() const {
    return watch_->has_verdict.load(std::memory_order_acquire) ? &*watch_->verdict : nullptr;
  }
  /// Tells the peer that this end is closing. The wire is then left alone.
  void say_goodbye() noexcept;

 private:
  std::shared_ptr<Watchdog> watchdog_;
  std::list<Watch>::iterator watch_;
};

}  // namespace echelon::plugin
