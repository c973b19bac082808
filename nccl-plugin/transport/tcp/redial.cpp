#include "nccl-plugin/transport/tcp/redial.h"

#include <algorithm>
#include <utility>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/path_events.h"
#include "nccl-plugin/transport/tcp/kernel_tcp.h"

namespace echelon::plugin {

using std::chrono::milliseconds;

std::optional<Socket> Redial::advance(const Dial& dial, Resumption greeting, Purpose purpose,
                                      Nanoseconds now) {
  // With one spine of two dead, three calls in four meet it on their way out or back.
  const std::size_t at_once = purpose == Purpose::fail_over ? 4 : 1;
  const bool is_needed = purpose == Purpose::connect || purpose == Purpose::fail_over;
  greeting.is_optional = purpose == Purpose::spread ? 1 : 0;
  if (now >= next_round_) {
    // An optional call may only be waiting for its receiver to be polled. Several must not greet at once.
    if (greeting.is_optional != 0) calls_.clear();
    while (calls_.size() > at_once) calls_.pop_front();
    next_round_ = now + std::min(milliseconds(100) * (1 + rounds_++), milliseconds(2000));
    try {
      for (std::size_t count = 0; count < at_once; ++count) {
        Socket socket = dial();
        if (is_needed || !socket.is_near_the_limit()) calls_.push_back({std::move(socket)});
      }
    } catch (const Failure&) {
      return std::nullopt;  // The paths that are open go on, or fail by themselves.
    }
  }
  greeting.generation = ++generation_;  // An optional call may greet, and then be given up.
  for (auto call = calls_.begin(); call != calls_.end();) {
    try {
      call->has_greeted = call->has_greeted || call->socket.write(&greeting, sizeof greeting) > 0;
      std::uint8_t answer = 0;
      if (call->has_greeted && (greeting.is_optional == 0 || call->socket.read(&answer, 1) > 0)) {
        Socket socket = std::move(call->socket);
        cancel();
        return socket;
      }
      ++call;
    } catch (const Failure&) {
      call = calls_.erase(call);
    }
  }
  return std::nullopt;
}

void Redial::cancel() {
  calls_.clear();
  next_round_ = {};
  rounds_ = 0;
}

void SilenceWatch::keep(Socket former, Nanoseconds now) {
  const std::uint64_t unacknowledged = unacknowledged_bytes(former);
  former_.push_back({std::move(former), now, unacknowledged});
  since_.reset();
  has_moved_on_ = false;
}

bool SilenceWatch::is_silent(const Socket& socket, std::uint64_t acknowledged, bool is_waiting,
                             Nanoseconds now) {
  // Longer than TCP takes to repair a lost packet by itself.
  constexpr Nanoseconds kShortest = milliseconds(240);
  // TCP tries twice more in this time.
  constexpr Nanoseconds kTimeToAnswer = milliseconds(1300);
  const bool has_progressed = std::exchange(acknowledged_, acknowledged) != acknowledged;
  if (has_progressed || !is_waiting) since_.reset();
  // A receiver that saw the former socket end before the greeting came would take its peer for lost.
  if (!has_moved_on_ && !former_.empty())
    has_moved_on_ = has_progressed || socket.descriptor() < 0 || unacknowledged_bytes(socket) == 0;
  for (; has_moved_on_ && !former_.empty() && now - former_[0].left_at > kTimeToAnswer; former_.pop_front()) {
    const Socket& former = former_[0].socket;
    if (state_of(former).awaits_an_answer && unacknowledged_bytes(former) == former_[0].unacknowledged)
      PathEvents::note_failover(former.peer(), "has gone silent");
  }
  if (!is_waiting) return false;
  if (!since_) since_ = now;
  if (now - *since_ < kShortest) return false;
  const TcpState state = state_of(socket);
  if (!state.awaits_an_answer && !state.was_reset) since_ = now;
  return now - *since_ >= kShortest + 2 * state.round_trip;
}

}  // namespace echelon::plugin
