#include "nccl-plugin/transport/verbs/path_keeper.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "nccl-plugin/base/path_events.h"

namespace echelon::plugin {

using std::chrono::milliseconds;

constexpr Nanoseconds kTimeToFindASpare = std::chrono::seconds(2);
constexpr Nanoseconds kFirstPause = milliseconds(250);

void PathKeeper::probe(Path& path) {
  if (path.is_down) return;
  ibv_send_wr request{.wr_id = kProbe, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  path.pair.post(request);
  ++path.posted;
}

PathKeeper::Place& PathKeeper::place_of(std::size_t lane, std::size_t index) {
  return places_.try_emplace(lane * kMostPaths + index, Place{lane, index}).first->second;
}

void PathKeeper::tend(Nanoseconds now) {
  while (const auto message = control_messages_.receive()) hear(std::bit_cast<PathMessage>(*message), now);
  for (std::size_t lane = 0; lane < end_.mine.lanes; ++lane) {
    PathSet& set = owner_.paths_of(lane);
    for (std::size_t index = 0; index < kMostPaths; ++index) {
      if (index >= end_.mine.paths && set.state(index) == PathSet::State::closed) continue;
      look_after(place_of(lane, index), now);
    }
  }
  if (!to_destroy_.empty()) in_use_.without([&] { to_destroy_.clear(); });
}

void PathKeeper::hear(const PathMessage& message, Nanoseconds now) {
  if (message.lane >= end_.mine.lanes || message.index >= kMostPaths)
    throw protocol_violation(end_.peer(), "an impossible message");
  Place& place = place_of(message.lane, message.index);
  if (message.kind == PathMessage::Kind::broken) {
    Path* path = end_.path(message.lane, message.index);
    if (path != nullptr && path->pair.address().number == message.pair.number) path->take_down();
    return control_messages_.send(message);
  }
  if (message.kind != PathMessage::Kind::assigned) --place.unanswered;
  const auto spare = place.spares.find(message.serial);
  if (spare == place.spares.end()) return;
  if (message.kind == PathMessage::Kind::assigned && place.assigned == message.serial)
    return finish_assigning(place, message.arrivals, now);
  if (spare->second.probed_at) return;
  if (message.kind == PathMessage::Kind::opened && connect_and_probe(*spare->second.path, message)) {
    spare->second.probed_at = now;
    place.next_round = std::max(place.next_round, now + kFirstPause);
  } else {
    drop_spare(place, message.serial);
  }
}

bool PathKeeper::connect_and_probe(Path& spare, const PathMessage& answer) {
  try {
    if (!in_use_.without([&] { return end_.connect(spare, answer.pair, markings_[answer.lane]); }))
      return false;
    probe(spare);
    return true;
  } catch (const Failure&) {
    return false;
  }
}

void PathKeeper::finish_assigning(Place& place, std::uint32_t arrivals, Nanoseconds now) {
  std::unique_ptr<Path> spare = std::move(place.spares.extract(place.assigned).mapped().path);
  Path& path = *spare;
  const Path* former = end_.path(place.lane, place.index);
  const std::uint32_t missing = former != nullptr ? former->arrivals - arrivals : 0;
  if (place.need == Need::fail_over) {
    PathEvents::note_failover(
        end_.peer(), fmt::format("on {} {}{}", end_.port(former->rail).device.name,
                                 former->error ? "has failed" : "has gone silent", end_.event_of(*former)));
    owner_.paths_of(place.lane).replace_idle_paths();
  } else if (place.need == Need::go_home) {
    log_info(fmt::format("a path to peer {} is back on {}", end_.peer(), end_.port(path.rail).device.name));
  }
  to_destroy_.push_back(end_.install(place.lane, place.index, std::move(spare)));
  if (place.need == Need::open || place.need == Need::rehash) PathEvents::note_opened();
  if (place.need == Need::open) {
    owner_.paths_of(place.lane).on_opened(place.index);
  } else {
    owner_.paths_of(place.lane).on_rehashed(place.index);
    owner_.resend(path, missing);
  }
  constexpr Nanoseconds kBeforeGoingHome = std::chrono::seconds(2);
  place = {.lane = place.lane,
           .index = place.index,
           .unanswered = place.unanswered,
           .next_round = path.route == place.index % routes() ? now : now + kBeforeGoingHome,
           .completed = path.completed,
           .stuck_since = place.stuck_since,
           .fruitless_replacements = place.need == Need::fail_over ? place.fruitless_replacements + 1 : 0};
}

PathKeeper::Need PathKeeper::need_of(Place& place, const Path& path, Nanoseconds now) const {
  constexpr Nanoseconds kShortestSilence = milliseconds(240);
  constexpr double kLeastShareOfTheLink = 0.01;
  constexpr int kMostDoublings = 10;
  const std::optional<std::uint32_t> oldest = owner_.oldest_on(path);
  const bool has_progressed = std::exchange(place.completed, path.completed) != path.completed;
  if (has_progressed || !oldest) {
    place.stuck_since.reset();
    place.fruitless_replacements = 0;
  }
  if (has_progressed || path.completed == path.posted) place.silent_since.reset();
  if (oldest && !place.stuck_since) place.stuck_since = now;
  if (path.completed != path.posted && !place.silent_since) place.silent_since = now;

  // A chunk shows no progress until it is whole.
  const Seconds for_the_chunk =
      Bytes{oldest.value_or(0)} / end_.port(path.rail).device.rate / kLeastShareOfTheLink;
  const Nanoseconds limit = (kShortestSilence + to_nanoseconds(for_the_chunk)) *
                            (1 << std::min(place.fruitless_replacements / 2, kMostDoublings));
  if (path.is_down || (place.silent_since && now - *place.silent_since >= limit)) return Need::fail_over;
  if (path.route != place.index % routes() && place.index < end_.mine.paths) return Need::go_home;
  return owner_.paths_of(place.lane).wants_a_rehash(place.index) ? Need::rehash : Need::none;
}

void PathKeeper::give_up_in_the_end(Place& place, const Path& path, Nanoseconds now) const {
  if (!path.error) return;
  if (!place.failed_at) place.failed_at = now;
  if (place.stuck_since && now - *place.stuck_since > settings_.time_to_give_up() &&
      (place.fruitless_replacements > 1 || now - *place.failed_at > kTimeToFindASpare))
    throw Failure(*path.error);
}

void PathKeeper::await_the_receiver(Place& place, Nanoseconds now) {
  const Path* path = end_.path(place.lane, place.index);
  if (path == nullptr) return;
  if (owner_.reaches_the_peer()) place.reached_at = now;
  if (now - place.reached_at > settings_.time_to_give_up() + kTimeToFindASpare)
    throw peer_lost(end_.peer(),
                    "it did not finish replacing a path on " + end_.port(path->rail).device.summary);
  if (now < place.next_round) return;
  // Only bytes in flight show that a host is gone. To drop no spare changes nothing.
  control_messages_.send(PathMessage{PathMessage::Kind::drop, place.lane, place.index});
  place.next_round = now + kTimeToFindASpare;
}

void PathKeeper::look_after(Place& place, Nanoseconds now) {
  PathSet& set = owner_.paths_of(place.lane);
  Path* path = end_.path(place.lane, place.index);
  if (place.assigned != 0) return await_the_receiver(place, now);
  if (place.index >= end_.mine.paths && set.state(place.index) == PathSet::State::to_close) {
    drop_spares(place);
    if (path != nullptr)
      control_messages_.send(PathMessage{PathMessage::Kind::assign, place.lane, place.index});
    to_destroy_.push_back(end_.install(place.lane, place.index, nullptr));
    place = {place.lane, place.index, place.unanswered};
    return set.on_closed(place.index);
  }
  const Need need = path != nullptr ? need_of(place, *path, now) : Need::open;
  if (path != nullptr) give_up_in_the_end(place, *path, now);
  if (std::exchange(place.need, need) != need && need != Need::go_home) {
    drop_spares(place);
    place.rounds = 0;
    place.next_round = now;
    place.next_route = path != nullptr ? path->route + 1 : place.index;
  }
  if (need == Need::none) return;
  // A chunk that had to go again might find that its receiver has finished and gone.
  const bool must_wait = need == Need::rehash && owner_.oldest_on(*path);
  for (auto& [serial, spare] : place.spares) {
    if (!works(place, spare, now) || must_wait) continue;
    if (path != nullptr) path->take_down();
    place.assigned = serial;
    place.reached_at = now;
    control_messages_.send(PathMessage{PathMessage::Kind::assign, place.lane, place.index, 0, serial});
    return drop_spares(place);
  }
  // A receiver may be slow because all its connections want spares at once. More would set it further back.
  if (place.unanswered == 0 && now >= place.next_round) make_spares(place, now);
}

bool PathKeeper::works(Place& place, Spare& spare, Nanoseconds now) const {
  if (!spare.probed_at) return false;
  try {
    end_.poll(*spare.path, [&](const ibv_wc& /*probe*/) { ++spare.path->completed; });
  } catch (const Failure&) {
    return false;
  }
  // A path that works is given up only while the receiver is known to answer promptly.
  if (place.need == Need::rehash && now - *spare.probed_at > kFirstPause) return false;
  // A probe that was slow too has met the same long queue as the chunks.
  const Path* path = end_.path(place.lane, place.index);
  const bool must_be_prompt = place.need == Need::fail_over && !path->is_down;
  return spare.path->completed > 0 &&
         (!must_be_prompt || 2 * (now - *spare.probed_at) < now - *place.silent_since);
}

void PathKeeper::make_spares(Place& place, Nanoseconds now) {
  constexpr Nanoseconds kLifetime = milliseconds(900);
  const bool is_urgent = place.need == Need::fail_over;
  const bool is_for_home = place.need == Need::go_home || place.need == Need::rehash;
  drop_spares(place, now - kLifetime);
  place.next_round = now + std::min<Nanoseconds>((is_urgent ? kFirstPause : kLifetime) * ++place.rounds,
                                                 std::chrono::seconds(is_urgent ? 2 : 10));
  for (int count = is_urgent ? 3 : 1; count > 0; --count) {
    const std::size_t route = (is_for_home ? place.index : place.next_route++) % routes();
    try {
      std::unique_ptr<Path> path = in_use_.without([&] { return end_.make_path(route, depth_); });
      control_messages_.send(PathMessage{PathMessage::Kind::open, place.lane, place.index, route,
                                         ++last_serial_, path->pair.address()});
      place.spares[last_serial_] = {std::move(path), std::nullopt};
      ++place.unanswered;
    } catch (const Failure&) {
      continue;  // Its port is down, or the device has no queue pair left.
    }
  }
}

void PathKeeper::drop_spare(Place& place, std::uint32_t serial) {
  control_messages_.send(PathMessage{PathMessage::Kind::drop, place.lane, place.index, 0, serial});
  to_destroy_.push_back(std::move(place.spares.extract(serial).mapped().path));
}

void PathKeeper::drop_spares(Place& place, Nanoseconds probed_before) {
  for (auto next = place.spares.begin(); next != place.spares.end();) {
    const auto& [serial, spare] = *next++;
    if (serial != place.assigned && spare.probed_at < probed_before) drop_spare(place, serial);
  }
}

}  // namespace echelon::plugin
