#include "nccl-plugin/transport/packet/flow_paths.h"

#include <algorithm>
#include <utility>

#include "nccl-plugin/base/path_events.h"

namespace echelon::plugin {

FlowPaths::Ticket FlowPaths::issue(std::size_t bytes, std::size_t left_in_its_piece, std::uint64_t waiting,
                                   Nanoseconds now) {
  if (train_left_ == 0) {
    if (!set_.spreads() || bytes == 0) return with_a_port({});
    train_left_ = std::min((set_.chooser().room() + bytes - 1) / bytes * bytes, left_in_its_piece);
    train_.path = set_.chooser().post(train_left_, waiting - train_left_, now);
    train_.train = std::max(train_.train + 1, 1U);
    paths_[train_.path].trains.push_back({train_.train, train_left_});
  }
  train_left_ -= bytes;
  return with_a_port(train_);
}

FlowPaths::Ticket FlowPaths::with_a_port(Ticket ticket) {
  ticket.port = paths_[ticket.path].port;
  if (suspect_ && suspect_->to_send > 0) {
    --suspect_->to_send;
    ticket.port = suspect_->port;
  }
  return ticket;
}

FlowPaths::Ticket FlowPaths::reissue(Ticket ticket, Nanoseconds silence) {
  constexpr Nanoseconds kLongSilence = std::chrono::milliseconds(100);
  is_searching_ = is_searching_ || silence >= kLongSilence;
  ticket.port = silence >= kLongSilence ? new_port() : paths_[set_.spreads() ? working_path_ : 0].port;
  return ticket;
}

void FlowPaths::move(std::size_t path, std::uint16_t port) {
  paths_[path].port = port;
  paths_[path].lost_train = 0;
}

void FlowPaths::leave(std::size_t path, std::uint16_t port) {
  if (!suspect_) suspect_ = {paths_[path].port};
  move(path, port);
}

void FlowPaths::on_delivered(Ticket ticket, std::size_t bytes, Nanoseconds now) {
  Path& path = paths_[ticket.path];
  delivered_ += bytes;
  if (suspect_ && ticket.port == suspect_->port) suspect_.reset();
  if (std::exchange(is_searching_, false) && ticket.port != path.port) leave(ticket.path, ticket.port);
  if (ticket.port == path.port) {
    path.lost_train = 0;
    working_path_ = ticket.path;
  }
  if (ticket.train == 0) return;
  std::ranges::find(path.trains, ticket.train, &Train::number)->undelivered -= bytes;
  for (; !path.trains.empty() && path.trains[0].undelivered == 0; path.trains.pop_front())
    set_.chooser().on_done(ticket.path, now);
}

void FlowPaths::on_lost(Ticket ticket) {
  if (suspect_ && ticket.port == suspect_->port && suspect_->to_send <= 0 && --suspect_->to_lose == 0) {
    PathEvents::note_failover(peer_, "has gone silent");
    suspect_.reset();
  }
  Path& path = paths_[ticket.path];
  if (ticket.train == 0 || ticket.port != path.port) return;
  const std::uint32_t before = std::exchange(path.lost_train, ticket.train);
  if (before != 0 && before != ticket.train) leave(ticket.path, new_port());
}

void FlowPaths::on_progress(std::uint64_t in_flight, int routers, Nanoseconds now) {
  set_.set_fabric(fabric_with(routers));
  const bool is_busy = in_flight >= PathSet::kSustainedBytes;
  set_.on_progress(std::exchange(delivered_, 0), std::exchange(was_busy_, is_busy), now);
  if (set_.wants_a_rehash(0)) {
    move(0, new_port());
    set_.on_rehashed(0);
    PathEvents::note_opened();
  }
  for (std::size_t path = 1; path < PathSet::kMostPaths && set_.has_changes(); ++path) {
    if (set_.state(path) == PathSet::State::to_close) set_.on_closed(path);
    if (set_.state(path) != PathSet::State::to_open) continue;
    move(path, new_port());
    set_.on_opened(path);
    PathEvents::note_opened();
  }
}

}  // namespace echelon::plugin
