#include "nccl-plugin/transport/tcp/sending_lane.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "nccl-plugin/base/path_events.h"

namespace echelon::plugin {

SendingLane::SendingLane(std::size_t index, Socket socket, Pacer* pacer, NicPaths* nic)
    : index_(index), pacer_(pacer), nic_(nic) {
  paths_.try_emplace(0, pacer).first->second.stream.move_to(std::move(socket));
}

/// After a failover, finished sends may still be waiting for room in the new socket.
SendingLane::~SendingLane() {
  constexpr Nanoseconds kLongestWait = std::chrono::seconds(5);
  const auto is_unwritten = [](const auto& entry) {
    return entry.second.stream.written() < entry.second.stream.pushed();
  };
  try {
    for (const Nanoseconds began = now();
         posted_.empty() && std::ranges::any_of(paths_, is_unwritten) && now() - began < kLongestWait;) {
      write();
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  } catch (const Failure&) {
    return;  // The peer has gone.
  }
}

void SendingLane::allow_paths(Callback callback, const std::string& peer_host) {
  callback_ = std::move(callback);
  set_ = std::make_unique<PathSet>(*nic_, peer_host);
  set_->set_fabric(Fabric::hashed);
  measure_the_round_trip();
  paths_.at(0).stream.keep_chunks();
}

void SendingLane::measure_the_round_trip() {
  set_->set_round_trip(state_of(paths_.at(0).stream.socket()).shortest_round_trip);
}

std::uint32_t SendingLane::room() {
  if (set_ && set_->wants_a_rehash(0)) return 0;
  if (!set_ || !set_->spreads()) return UINT32_MAX;
  if (posted_.empty()) read_acknowledgements();
  return set_->chooser().room();
}

void SendingLane::post(ChunkHeader header, const std::byte* payload, std::uint64_t behind) {
  // A small message has nothing to gain.
  constexpr std::uint32_t kSmall = 16 << 10;
  const bool is_timed = set_ && set_->spreads() && header.message_size > kSmall;
  Path& path = paths_.at(is_timed ? set_->chooser().post(header.length, behind, now()) : 0);
  const bool confirm = header.confirm != 0;
  header.confirm |= is_timed ? 1 : 0;
  const std::uint64_t end = path.stream.push(header, payload);
  if (is_timed) path.timed.push_back(end);
  posted_.push_back({&path.stream, end, header.length, confirm, is_timed});
  has_more_to_post_ = behind > 0;
  pushed_ += sizeof header + header.length;
}

/// Many sockets can fill the host's queue, and then any of the NIC's may lose its last packet.
bool SendingLane::shares_with_paths() const { return nic_ != nullptr && nic_->has_lent(); }

void SendingLane::write() {
  for (auto& [index, path] : paths_) path.stream.write(shares_with_paths());
}

void SendingLane::read_acknowledgements() {
  std::uint64_t acknowledged = 0;
  const Nanoseconds time = set_ ? now() : Nanoseconds{0};
  for (auto& [index, path] : paths_) {
    path.stream.read_acknowledgements();
    acknowledged += path.stream.acknowledged();
    for (; !path.timed.empty() && path.timed[0] <= path.stream.acknowledged(); path.timed.pop_front())
      set_->chooser().on_done(index, time);
  }
  const std::uint64_t news = acknowledged - std::exchange(acknowledged_, acknowledged);
  const bool was_busy = std::exchange(pushed_when_read_, pushed_) >= acknowledged + PathSet::kSustainedBytes;
  if (set_) set_->on_progress(news, was_busy, time);
}

/// NCCL's own sockets finish a send once it is written. A chunk that may have to go again is copied then,
/// unless it is large and its acknowledgement comes soon.
bool SendingLane::is_done(Posted& chunk) const {
  constexpr Nanoseconds kSoon = std::chrono::microseconds(200);
  if (chunk.end <= chunk.stream->acknowledged()) return true;
  if (chunk.confirm || (chunk.is_timed && has_more_to_post_) || chunk.end > chunk.stream->written())
    return false;
  if (set_ && (chunk.is_timed || chunk.length > PathSet::kSustainedBytes)) {
    if (chunk.written_at == Nanoseconds{0}) chunk.written_at = now();
    if (now() - chunk.written_at < kSoon) return false;
  }
  chunk.stream->release(chunk.end);
  return true;
}

std::size_t SendingLane::retire() {
  if (posted_.empty()) return 0;
  if (posted_[0].confirm || posted_[0].is_timed ||
      (set_ && pushed_ - acknowledged_ > PathSet::kSustainedBytes))
    read_acknowledgements();
  if (set_ && set_->spreads()) set_->chooser().on_poll(now());
  std::size_t done = 0;
  for (; !posted_.empty() && is_done(posted_[0]); ++done) posted_.pop_front();
  if (set_ && posted_.empty()) set_->chooser().stop_timing();
  return done;
}

void SendingLane::check_for_the_end() {
  if (posted_.empty()) return;
  OutgoingStream& stream = *posted_[0].stream;
  try {
    stream.socket().throw_if_abandoned();
  } catch (const Failure&) {
    read_acknowledgements();  // The peer's last packet may have brought one.
    if (!is_done(posted_[0])) throw;
  }
}

std::optional<Socket> SendingLane::redial(std::size_t index, Path& path, Redial::Purpose purpose,
                                          Nanoseconds now) {
  return path.redial.advance(callback_->dial,
                             {callback_->token, path.stream.acknowledged(), 0, stream_of(index_, index)},
                             purpose, now);
}

/// The lane takes no chunk meanwhile, so none has to go again to a receiver that may have finished.
void SendingLane::rehash(Nanoseconds now) {
  constexpr Nanoseconds kLongestPause = std::chrono::milliseconds(200);
  Path& path = paths_.at(0);
  if (!rehashing_since_) rehashing_since_ = now;
  if (now - *rehashing_since_ < kLongestPause) {
    if (acknowledged_ < pushed_) return;
    std::optional<Socket> socket = redial(0, path, Redial::Purpose::rehash, now);
    if (!socket) return;
    path.silence.keep(path.stream.move_to(std::move(*socket)), now);
    PathEvents::note_opened();
  }
  rehashing_since_.reset();
  set_->on_rehashed(0);
}

void SendingLane::open_and_close(Nanoseconds now) {
  for (std::size_t index = 1; index < PathSet::kMostPaths; ++index) {
    if (set_->state(index) == PathSet::State::to_close) {
      if (const auto found = paths_.find(index); found != paths_.end()) {
        found->second.stream.move_to({});
        found->second.redial.cancel();
      }
      set_->on_closed(index);
    }
    if (set_->state(index) != PathSet::State::to_open) continue;
    Path& path = paths_.try_emplace(index, pacer_).first->second;
    path.stream.keep_chunks();
    std::optional<Socket> socket = redial(index, path, Redial::Purpose::spread, now);
    if (!socket) continue;
    path.stream.move_to(std::move(*socket));
    set_->on_opened(index);
    PathEvents::note_opened();
  }
}

bool SendingLane::maintain(Nanoseconds now) {
  if (!set_) {
    if (!shares_with_paths() || acknowledged_ == pushed_) return false;
    read_acknowledgements();
    transmit_now(paths_.at(0).stream.socket());
    return false;
  }
  read_acknowledgements();
  if (set_->is_far()) measure_the_round_trip();  // The handshake may have met a long queue.
  if (set_->has_changes()) open_and_close(now);
  bool has_moved = false;
  for (auto& [index, path] : paths_) {
    OutgoingStream& stream = path.stream;
    const bool is_waiting = stream.acknowledged() < stream.written();
    if (is_waiting) transmit_now(stream.socket());
    if (!path.silence.is_silent(stream.socket(), stream.acknowledged(), is_waiting, now)) {
      if (set_->state(index) == PathSet::State::open && !set_->wants_a_rehash(index)) path.redial.cancel();
    } else if (std::optional<Socket> socket = redial(index, path, Redial::Purpose::fail_over, now)) {
      path.silence.keep(stream.move_to(std::move(*socket)), now);
      has_moved = true;
    }
  }
  if (set_->wants_a_rehash(0)) rehash(now);
  write();
  return has_moved;
}

void SendingLane::tell(LinkMeter& meter) {
  if (std::exchange(pushed_when_told_, pushed_) == pushed_ && !was_delivering_) return;
  Delivery all;
  for (auto& [index, path] : paths_) {
    const Delivery one = path.stream.take_delivery();
    // Paths are busy at the same time.
    all = {all.bytes + one.bytes, std::max(all.busy, one.busy)};
  }
  was_delivering_ = all.bytes > 0;
  meter.on_delivered(all.bytes, all.busy);
}

void SendingLane::replace_idle_paths() {
  if (set_) set_->replace_idle_paths();
}

void SendingLane::hang_up() noexcept {
  for (auto& [index, path] : paths_) path.stream.socket().hang_up();
}

}  // namespace echelon::plugin
