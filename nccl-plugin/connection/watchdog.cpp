#include "nccl-plugin/connection/watchdog.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {
namespace {

constexpr Nanoseconds kTick = std::chrono::milliseconds(125);
constexpr Nanoseconds kHurriedTick = std::chrono::milliseconds(4);
constexpr Nanoseconds kHurry = std::chrono::milliseconds(400);
/// A peer that has all its data may close before our completion for that data has surfaced. And the ranks of
/// a job that ends without closing anything do not all end at once.
constexpr Nanoseconds kGrace = std::chrono::seconds(1);
/// A reset may be a firewall's doing. A peer that lives meets it by its next heartbeat, and then sends
/// keepalives too.
constexpr Nanoseconds kDoubt = std::chrono::seconds(15);
/// Most bytes on a control socket are heartbeats. Each says how many ticks its sender wants between ours.
constexpr std::uint8_t kGoodbye = 0;
/// Added to a heartbeat if its sender has a timeout.
constexpr std::uint8_t kWantsKeepalives = 128;
/// Followed by one of the wire's ControlMessages.
constexpr std::uint8_t kNote = 128;

}  // namespace

Watchdog::Vigil::Vigil(std::shared_ptr<Watchdog> watchdog, Wire& wire) : watchdog_(std::move(watchdog)) {
  const std::lock_guard lock(watchdog_->mutex_);
  watch_ = watchdog_->watches_.emplace(watchdog_->watches_.end(), wire, watchdog_->wished_interval());
  watch_->wants_keepalives = watchdog_->settings_.peer_timeout.has_value();
  if (!watch_->wants_keepalives) wire.control_socket().never_time_out();
  watchdog_->heartbeat(*watch_);
}

Watchdog::Vigil::~Vigil() {
  say_goodbye();
  const std::lock_guard lock(watchdog_->mutex_);
  watchdog_->watches_.erase(watch_);
}

void Watchdog::Vigil::say_goodbye() noexcept {
  const std::lock_guard lock(watchdog_->mutex_);
  if (std::exchange(watch_->is_retired, true)) return;
  watch_->wire.control_socket().write(std::array{std::byte{kGoodbye}});
  watch_->wire.control_socket().hang_up();
}

Nanoseconds Watchdog::wished_interval() const {
  constexpr int kKeepalivesInATimeout = 8;
  return kTick * static_cast<int>(std::clamp(settings_.longest_silence() / kKeepalivesInATimeout / kTick, 1.0,
                                             kWantsKeepalives - 1.0));
}

void Watchdog::heartbeat(Watch& watch) const {
  if (!watch.unwritten.empty()) return;
  watch.wire.control_socket().write(std::array{
      static_cast<std::byte>(wished_interval() / kTick + (settings_.peer_timeout ? kWantsKeepalives : 0))});
}

/// On a shared control socket, anything that another connection has sent will do.
void Watchdog::show_life(Watch& watch) const {
  if (watch.wire.has_a_keepalive() && watch.wants_keepalives) return watch.wire.send_keepalive();
  const ControlSocket& control_socket = watch.wire.control_socket();
  if (control_socket.shared_traffic().told == watch.traffic.told) heartbeat(watch);
  watch.traffic.told = control_socket.shared_traffic().told;
}

Nanoseconds Watchdog::tick() {
  const std::lock_guard lock(mutex_);
  const Nanoseconds time = now();
  const Nanoseconds elapsed = std::min(time - std::exchange(ticked_at_, time), 2 * kTick);
  std::vector<pollfd> control_sockets;
  control_sockets.reserve(watches_.size());
  for (Watch& watch : watches_)
    control_sockets.push_back(
        {watch.is_listening() ? watch.wire.control_socket().descriptor() : -1, POLLIN, 0});
  const bool has_polled = ::poll(control_sockets.data(), control_sockets.size(), 0) >= 0;
  auto control_socket = control_sockets.begin();
  for (Watch& watch : watches_) {
    const bool is_readable = (control_socket++)->revents != 0 || !has_polled;
    if (watch.is_listening() && (is_readable || watch.wire.control_socket().has_news()))
      read_control_socket(watch);
    if (watch.is_retired) continue;
    try {
      check(watch, elapsed);
    } catch (const Failure& failure) {
      watch.verdict = failure;
      watch.has_verdict.store(true, std::memory_order_release);
      // Only now, so that no call succeeds after the log has called its peer lost.
      if (!watch.said_goodbye) warn(failure.what(), watch.wire, "lost");
      watch.is_retired = true;
      watch.wire.control_socket().hang_up();
    }
  }
  const bool hurries =
      std::ranges::any_of(watches_, [&](const Watch& watch) { return time < watch.hurries_until; });
  return hurries ? kHurriedTick : kTick;
}

void Watchdog::hear(Watch& watch, std::uint8_t byte) const {
  watch.silence = {};
  watch.has_begun = true;
  if (watch.message) {
    watch.message->push_back(std::byte{byte});
    if (ControlMessages::Message message; watch.message->size() == message.size()) {
      std::ranges::copy(*std::exchange(watch.message, std::nullopt), message.begin());
      watch.wire.control_messages.deliver(message);
      watch.hurries_until = ticked_at_ + kHurry;
    }
  } else if (byte == kNote) {
    watch.message.emplace();
  } else if (byte == kGoodbye) {
    watch.said_goodbye = true;
  } else {
    watch.wants_keepalives = watch.wants_keepalives || byte > kWantsKeepalives;
    watch.keepalive_interval = std::min(watch.keepalive_interval, byte % kWantsKeepalives * kTick);
  }
}

void Watchdog::tend(Watch& watch) const {
  if (ticked_at_ >= watch.hurries_until && ticked_at_ - watch.tended_at < kTick - kHurriedTick) return;
  Wire& wire = watch.wire;
  // It cannot wait for the lock, whose holder may be off its core.
  constexpr int kTries = 2000;
  std::unique_lock lock(wire.in_use, std::defer_lock);
  for (int tries = 0; !lock.try_lock(); ++tries) {
    if (tries < kTries) continue;
    watch.hurries_until = std::max(watch.hurries_until, ticked_at_ + kHurriedTick);
    return;
  }
  watch.tended_at = ticked_at_;
  wire.tend();
  lock.unlock();
  while (const std::optional<ControlMessages::Message> message = wire.control_messages.take_outgoing()) {
    if (watch.control_socket_is_broken) continue;
    watch.unwritten.push_back(std::byte{kNote});
    watch.unwritten.insert(watch.unwritten.end(), message->begin(), message->end());
    watch.hurries_until = ticked_at_ + kHurry;
  }
  if (watch.unwritten.empty()) return;
  const auto written = static_cast<std::ptrdiff_t>(wire.control_socket().write(watch.unwritten));
  watch.unwritten.erase(watch.unwritten.begin(), watch.unwritten.begin() + written);
}

void Watchdog::read_control_socket(Watch& watch) const {
  ControlSocket& control_socket = watch.wire.control_socket();
  try {
    for (const std::byte byte : control_socket.read()) hear(watch, static_cast<std::uint8_t>(byte));
    if (control_socket.ended() || watch.said_goodbye) watch.since_end.emplace();
  } catch (const Failure&) {
    // The control socket may be on another network than the data, and then the keepalive has the last word.
    // But a peer that is killed before it has read our first heartbeat resets the control socket too.
    watch.control_socket_is_broken = true;
    if (watch.wire.has_a_keepalive() && !watch.wants_keepalives && watch.has_begun) {
      watch.wants_keepalives = watch.is_in_doubt = true;
      watch.keepalive_interval = 8 * kTick;
      watch.silence = {};
    } else if (!watch.has_sent_a_keepalive) {
      watch.since_end.emplace();
    }
  }
}

void Watchdog::check(Watch& watch, Nanoseconds elapsed) {
  Wire& wire = watch.wire;
  watch.silence += elapsed;
  if (watch.since_end) {
    const bool was_in_grace = *watch.since_end < kGrace;
    if ((*watch.since_end += elapsed) < kGrace) return;
    // Without a keepalive, bytes that the peer handed to its kernel may still be on their way.
    const bool is_final = wire.has_a_keepalive() || (watch.silence >= settings_.longest_silence() &&
                                                     (settings_.peer_timeout || !wire.sees_the_end()));
    if (!is_final && (!was_in_grace || watch.said_goodbye)) return;
    const Failure ended =
        peer_lost(wire.peer(), watch.said_goodbye ? "it closed the connection; its own log should say why"
                                                  : "its process ended, or it gave the connection up");
    if (is_final) throw Failure(ended);
    return warn(ended.what(), wire, "lost");
  }
  tend(watch);
  const std::uint64_t heard = wire.control_socket().shared_traffic().heard;
  if (std::exchange(watch.traffic.heard, heard) != heard && watch.has_begun) watch.silence = {};
  if (wire.heard_a_keepalive()) {
    watch.silence = {};
    watch.has_begun = watch.has_sent_a_keepalive = true;
  }
  if (watch.is_in_doubt && !watch.has_sent_a_keepalive && watch.silence >= kDoubt)
    watch.since_end.emplace(kGrace);
  check_silence(watch);
  if ((watch.since_keepalive += elapsed) < watch.keepalive_interval) return;
  watch.since_keepalive = {};
  show_life(watch);
}

void Watchdog::check_silence(Watch& watch) {
  const std::string& peer = watch.wire.peer();
  const Seconds limit = watch.has_begun || watch.wire.has_a_keepalive()
                            ? settings_.longest_silence()
                            : std::max(settings_.longest_silence(), settings_.connect_timeout);
  const bool is_silent = watch.silence >= limit;
  if (is_silent && settings_.peer_timeout) {
    throw peer_lost(
        peer, fmt::format("it has been silent for {} (ECHELON_PEER_TIMEOUT), so it is frozen or cut off",
                          to_string(limit)));
  }
  if (std::exchange(watch.was_warned_of, is_silent) == is_silent) return;
  if (!is_silent) return warn(fmt::format("peer {} answers again", peer), watch.wire, "back");
  warn(fmt::format("peer {} has been silent for {}, so it is frozen or cut off. Waiting for it; set "
                   "ECHELON_PEER_TIMEOUT to fail instead",
                   peer, to_string(limit)),
       watch.wire, "silent");
}

/// A host takes many connections with it, and gets one line of each kind.
void Watchdog::warn(const std::string& message, const Wire& wire, std::string_view kind) {
  const std::string& peer = wire.peer();
  std::erase_if(warned_at_, [&](const auto& entry) {
    return ticked_at_ - entry.second > 2 * settings_.longest_silence();
  });
  if (warned_at_.emplace(peer.substr(0, peer.rfind(':', peer.find(' '))).append(kind), ticked_at_).second)
    log_warning(message + wire.latest_operation.sentence());
}

}  // namespace echelon::plugin
