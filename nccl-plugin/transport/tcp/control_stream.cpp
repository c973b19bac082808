#include "nccl-plugin/transport/tcp/control_stream.h"

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "nccl-plugin/transport/tcp/kernel_tcp.h"

namespace echelon::plugin {

ControlStream::ControlStream(const Token& token, const Address& peer, Prepare prepare)
    : token_(token), peer_(peer), prepare_(std::move(prepare)) {}

ControlStream::ControlStream(std::shared_ptr<PathListener> listener, Prepare prepare)
    : listener_(std::move(listener)), token_(listener_->enrol()), prepare_(std::move(prepare)) {}

ControlStream::~ControlStream() {
  if (listener_) listener_->withdraw(token_);
}

bool ControlStream::write() {
  if (has_ended_) written_ = pushed();
  if (written_ == pushed() && own_start_bytes_ == sizeof own_start_) return true;
  if (descriptor() < 0) return has_ended_;
  try {
    if (socket_.write_rest(bytes_of(own_start_), own_start_bytes_) && written_ < pushed())
      written_ += socket_.write(&kept_[written_ - first_kept_], pushed() - written_);
  } catch (const Failure&) {
    return true;  // The peer's last bytes may still be unread, so it is a read that finds the end.
  }
  return written_ == pushed();
}

std::size_t ControlStream::read(std::span<std::byte> room) {
  if (descriptor() < 0) return 0;
  try {
    if (!socket_.read_rest(bytes_of(next_on_the_socket_), their_start_bytes_)) return 0;
    has_begun_ = true;
    dropped_at_.reset();
    if (next_on_the_socket_ > read_) throw protocol_violation(socket_.peer(), "a gap in a stream");
    if (next_on_the_socket_ < read_) next_on_the_socket_ += socket_.discard(read_ - next_on_the_socket_);
    const std::size_t count = next_on_the_socket_ == read_ ? socket_.read(room.data(), room.size()) : 0;
    socket_.throw_if_ended();
    if (count > 0) overdue_since_.reset();
    next_on_the_socket_ += count;
    read_ += count;
    return count;
  } catch (const Failure&) {
    if (!listener_ && their_start_bytes_ == 0) {
      socket_ = {};  // A listener drops calls when very many come at once.
      if (!has_begun_) sockets_ = 0;
      if (!dropped_at_) dropped_at_ = now();
    } else if (!listener_ || !take_calls(now(), true)) {
      end();
    }
    return 0;
  }
}

void ControlStream::acknowledge(std::uint32_t read) {
  const std::uint64_t count =
      std::min<std::uint64_t>(static_cast<std::uint32_t>(read - first_kept_), written_ - first_kept_);
  if (count < kept_.size() / 2) return;  // So that each byte is moved about once.
  kept_.erase(kept_.begin(), kept_.begin() + static_cast<std::ptrdiff_t>(count));
  first_kept_ += count;
}

void ControlStream::end() {
  has_ended_ = true;
  socket_ = {};
  redial_.cancel();
}

void ControlStream::move_to(Socket socket) {
  retransmit_sooner(socket);  // Every credit is the last packet of a burst.
  acknowledge_sooner(socket);
  socket.never_time_out();
  back_off_less(socket);
  socket_ = std::move(socket);
  delivered_ = written_ = own_start_ = first_kept_;
  own_start_bytes_ = their_start_bytes_ = 0;
  write();
}

bool ControlStream::call(Nanoseconds now) {
  const auto dial = [&] {
    try {
      return Socket::connect(peer_, prepare_);
    } catch (const Failure& failure) {
      if (failure.result() != abi::Result::remote_error) cannot_call_ = failure;
      throw;
    }
  };
  std::optional<Socket> socket =
      redial_.advance(dial, {token_, sockets_, 0, kControlStream},
                      sockets_ > 0 ? Redial::Purpose::fail_over : Redial::Purpose::connect, now);
  if (!socket) return false;
  if (sockets_++ > 0 && descriptor() >= 0) silence_.keep(std::move(socket_), now);
  move_to(std::move(*socket));
  return true;
}

bool ControlStream::take_calls(Nanoseconds now, bool looks_now) {
  const std::uint64_t before = sockets_;
  for (PathListener::Call& call : listener_->take(token_, now, looks_now)) {
    if (call.greeting.stream != kControlStream || call.greeting.position < sockets_) continue;
    sockets_ = call.greeting.position + 1;
    has_begun_ = true;
    prepare_(call.socket);
    move_to(std::move(call.socket));
  }
  return sockets_ != before;
}

void ControlStream::begin(Nanoseconds now) {
  if (descriptor() >= 0 || has_ended_) return;
  listener_ ? take_calls(now, false) : call(now);
  if (cannot_call_) throw *std::exchange(cannot_call_, std::nullopt);
}

/// A credit may be late only because its receive is, so the probes grow rarer.
bool ControlStream::is_time_to_probe(bool expects_bytes, Nanoseconds now) {
  constexpr Nanoseconds kFirstProbe = std::chrono::milliseconds(50);
  constexpr Nanoseconds kLongestPause = std::chrono::milliseconds(500);
  if (!expects_bytes) return false;
  if (!overdue_since_) overdue_since_ = probed_at_ = now;
  if (now - probed_at_ < std::clamp(probed_at_ - *overdue_since_, kFirstProbe, kLongestPause)) return false;
  probed_at_ = now;
  return true;
}

bool ControlStream::keep_to_a_working_path(bool expects_bytes, Nanoseconds now) {
  if (!has_begun_ || has_ended_) return false;
  if (listener_) {
    take_calls(now, false);
    return false;
  }
  // The peer may have dropped the call, or have ended just after it.
  constexpr Nanoseconds kLongestRedial = std::chrono::seconds(30);
  if (dropped_at_ && descriptor() < 0) {
    if (now - *dropped_at_ < kLongestRedial) return call(now);
    end();
    return false;
  }
  if (delivered_ < written_)
    delivered_ = written_ - std::min(unacknowledged_bytes(socket_), written_ - delivered_);
  const bool is_waiting = delivered_ < written_;
  if (silence_.is_silent(socket_, delivered_, is_waiting, now)) return call(now);
  redial_.cancel();
  return !is_waiting && is_time_to_probe(expects_bytes, now);
}

}  // namespace echelon::plugin
