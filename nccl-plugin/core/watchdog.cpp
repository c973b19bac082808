#include "nccl-plugin/core/watchdog.h"

#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <utility>

#include "nccl-plugin/base/clock.h"
#include "nccl-plugin/base/log.h"

namespace echelon::plugin {
namespace {

constexpr Nanoseconds kTick = std::chrono::milliseconds(125);
constexpr Nanoseconds kHurriedTick = std::chrono::milliseconds(4);
constexpr Nanoseconds kHurry = std::chrono::milliseconds(400);
/// A peer that has all its data may close before our completion for that data has surfaced. And the ranks of
/// a job that ends without closing anything do not all end at once.
constexpr Nanoseconds kGrace = std::chrono::seconds(1);
/// A reset may be a firewall's doing. A peer that lives meets it by its next beat, and then pulses too.
constexpr Nanoseconds kDoubt = std::chrono::seconds(15);
/// Most bytes on a lifeline are beats. Each says how many ticks its sender wants between ours.
constexpr std::uint8_t kGoodbye = 0;
/// Added to a beat if its sender has a timeout.
constexpr std::uint8_t kWantsPulses = 128;
/// Followed by one of the wire's Notes.
constexpr std::uint8_t kNote = 128;

}  // namespace

Watchdog::Vigil::Vigil(std::shared_ptr<Watchdog> watchdog, Wire& wire) : watchdog_(std::move(watchdog)) {
  const std::lock_guard lock(watchdog_->mutex_);
  watch_ = watchdog_->watches_.emplace(watchdog_->watches_.end(), wire, watchdog_->wished_interval());
  watch_->wants_pulses = watchdog_->settings_.peer_timeout.has_value();
  if (!watch_->wants_pulses) wire.lifeline().never_time_out();
  watchdog_->beat(*watch_);
}

Watchdog::Vigil::~Vigil() {
  say_goodbye();
  const std::lock_guard lock(watchdog_->mutex_);
  watchdog_->watches_.erase(watch_);
}

void Watchdog::Vigil::say_goodbye() noexcept {
  const std::lock_guard lock(watchdog_->mutex_);
  if (std::exchange(watch_->is_retired, true)) return;
  watch_->wire.lifeline().write(std::array{std::byte{kGoodbye}});
  watch_->wire.lifeline().hang_up();
}

Nanoseconds Watchdog::wished_interval() const {
  constexpr int kPulsesInATimeout = 8;
  return kTick * static_cast<int>(std::clamp(settings_.longest_silence() / kPulsesInATimeout / kTick, 1.0,
                                             kWantsPulses - 1.0));
}

void Watchdog::beat(Watch& watch) const {
  if (!watch.unwritten.empty()) return;
  watch.wire.lifeline().write(std::array{
      static_cast<std::byte>(wished_interval() / kTick + (settings_.peer_timeout ? kWantsPulses : 0))});
}

/// On a shared lifeline, anything that another connection has sent will do.
void Watchdog::show_life(Watch& watch) const {
  if (watch.wire.has_a_pulse() && watch.wants_pulses) return watch.wire.send_pulse();
  const Lifeline& lifeline = watch.wire.lifeline();
  if (lifeline.shared_traffic().told == watch.traffic.told) beat(watch);
  watch.traffic.told = lifeline.shared_traffic().told;
}

Nanoseconds Watchdog::tick() {
  const std::lock_guard lock(mutex_);
  const Nanoseconds time = now();
  const Nanoseconds elapsed = std::min(time - std::exchange(ticked_at_, time), 2 * kTick);
  std::vector<pollfd> lifelines;
  lifelines.reserve(watches_.size());
  for (Watch& watch : watches_)
    lifelines.push_back({watch.is_listening() ? watch.wire.lifeline().descriptor() : -1, POLLIN, 0});
  const bool has_polled = ::poll(lifelines.data(), lifelines.size(), 0) >= 0;
  auto lifeline = lifelines.begin();
  for (Watch& watch : watches_) {
    const bool is_readable = (lifeline++)->revents != 0 || !has_polled;
    if (watch.is_listening() && (is_readable || watch.wire.lifeline().has_news())) read_lifeline(watch);
    if (watch.is_retired) continue;
    try {
      check(watch, elapsed);
    } catch (const Failure& failure) {
      watch.verdict = failure;
      watch.has_verdict.store(true, std::memory_order_release);
      // Only now, so that no call succeeds after the log has called its peer lost.
      if (!watch.said_goodbye) warn(failure.what(), watch.wire.peer(), "lost");
      watch.is_retired = true;
      watch.wire.lifeline().hang_up();
    }
  }
  const bool hurries =
      std::ranges::any_of(watches_, [&](const Watch& watch) { return time < watch.hurries_until; });
  return hurries ? kHurriedTick : kTick;
}

void Watchdog::hear(Watch& watch, std::uint8_t byte) const {
  watch.silence = {};
  watch.has_begun = true;
  if (watch.note) {
    watch.note->push_back(std::byte{byte});
    if (Notes::Note note; watch.note->size() == note.size()) {
      std::ranges::copy(*std::exchange(watch.note, std::nullopt), note.begin());
      watch.wire.notes.deliver(note);
      watch.hurries_until = ticked_at_ + kHurry;
    }
  } else if (byte == kNote) {
    watch.note.emplace();
  } else if (byte == kGoodbye) {
    watch.said_goodbye = true;
  } else {
    watch.wants_pulses = watch.wants_pulses || byte > kWantsPulses;
    watch.pulse_interval = std::min(watch.pulse_interval, byte % kWantsPulses * kTick);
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
  while (const std::optional<Notes::Note> note = wire.notes.take_outgoing()) {
    if (watch.lifeline_is_broken) continue;
    watch.unwritten.push_back(std::byte{kNote});
    watch.unwritten.insert(watch.unwritten.end(), note->begin(), note->end());
    watch.hurries_until = ticked_at_ + kHurry;
  }
  if (watch.unwritten.empty()) return;
  const auto written = static_cast<std::ptrdiff_t>(wire.lifeline().write(watch.unwritten));
  watch.unwritten.erase(watch.unwritten.begin(), watch.unwritten.begin() + written);
}

void Watchdog::read_lifeline(Watch& watch) const {
  Lifeline& lifeline = watch.wire.lifeline();
  try {
    for (const std::byte byte : lifeline.read()) hear(watch, static_cast<std::uint8_t>(byte));
    if (lifeline.ended() || watch.said_goodbye) watch.since_end.emplace();
  } catch (const Failure&) {
    // The lifeline may be on another network than the data, and then the pulse has the last word. But a peer
    // that is killed before it has read our first beat resets the lifeline too.
    watch.lifeline_is_broken = true;
    if (watch.wire.has_a_pulse() && !watch.wants_pulses && watch.has_begun) {
      watch.wants_pulses = watch.is_in_doubt = true;
      watch.pulse_interval = 8 * kTick;
      watch.silence = {};
    } else if (!watch.has_pulsed) {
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
    // Without a pulse, bytes that the peer handed to its kernel may still be on their way.
    const bool is_final = wire.has_a_pulse() || (watch.silence >= settings_.longest_silence() &&
                                                 (settings_.peer_timeout || !wire.sees_the_end()));
    if (!is_final && (!was_in_grace || watch.said_goodbye)) return;
    const Failure ended =
        peer_lost(wire.peer(), watch.said_goodbye ? "it closed the connection; its own log should say why"
                                                  : "its process ended, or it gave the connection up");
    if (is_final) throw Failure(ended);
    return warn(ended.what(), wire.peer(), "lost");
  }
  tend(watch);
  const std::uint64_t heard = wire.lifeline().shared_traffic().heard;
  if (std::exchange(watch.traffic.heard, heard) != heard && watch.has_begun) watch.silence = {};
  if (wire.heard_a_pulse()) {
    watch.silence = {};
    watch.has_begun = watch.has_pulsed = true;
  }
  if (watch.is_in_doubt && !watch.has_pulsed && watch.silence >= kDoubt) watch.since_end.emplace(kGrace);
  check_silence(watch);
  if ((watch.since_pulse += elapsed) < watch.pulse_interval) return;
  watch.since_pulse = {};
  show_life(watch);
}

void Watchdog::check_silence(Watch& watch) {
  const std::string& peer = watch.wire.peer();
  const Seconds limit = watch.has_begun || watch.wire.has_a_pulse()
                            ? settings_.longest_silence()
                            : std::max(settings_.longest_silence(), settings_.connect_timeout);
  const bool is_silent = watch.silence >= limit;
  if (is_silent && settings_.peer_timeout) {
    throw peer_lost(
        peer, fmt::format("it has been silent for {} (ECHELON_PEER_TIMEOUT), so it is frozen or cut off",
                          to_string(limit)));
  }
  if (std::exchange(watch.was_warned_of, is_silent) == is_silent) return;
  if (!is_silent) return warn(fmt::format("peer {} answers again", peer), peer, "back");
  warn(fmt::format("peer {} has been silent for {}, so it is frozen or cut off. Waiting for it; set "
                   "ECHELON_PEER_TIMEOUT to fail instead.",
                   peer, to_string(limit)),
       peer, "silent");
}

/// A host takes many connections with it, and gets one line of each kind.
void Watchdog::warn(const std::string& message, const std::string& peer, std::string_view kind) {
  std::erase_if(warned_at_, [&](const auto& entry) {
    return ticked_at_ - entry.second > 2 * settings_.longest_silence();
  });
  if (warned_at_.emplace(peer.substr(0, peer.rfind(':')).append(kind), ticked_at_).second)
    log_warning(message);
}

}  // namespace echelon::plugin
