#pragma once

#include <algorithm>
#include <boost/intrusive/list.hpp>
#include <mutex>

#include "scheduler/gate/admission.h"
#include "scheduler/gate/table.h"

namespace echelon {

/// A communicator's connections that wait at a gate. They take turns of up to a window, in whatever order
/// they are polled.
///
/// NCCL polls them all from one thread, so nobody waits for the lock. Hold it for any other member.
struct WaitingQueue {
  struct Waiter : boost::intrusive::list_base_hook<> {
    std::uint64_t ready = 0;      ///< As of its last refusal.
    std::uint64_t turn_left = 0;  ///< In bytes.
    Nanoseconds asked_at{0};
  };

  /// The bytes of the turns before the waiter's, counted up to `enough`. The end of a turn still takes a
  /// whole chunk's room.
  double bytes_before(const Waiter& waiter, double enough, std::uint64_t chunk, Nanoseconds now) const {
    constexpr double kMissedPolls = 8;
    double bytes = 0;
    for (auto other = waiters.begin(); &*other != &waiter && bytes < enough; ++other) {
      const bool is_polled =
          static_cast<double>((now - other->asked_at).count()) < kMissedPolls * *poll_interval;
      bytes += is_polled ? static_cast<double>(std::max(other->turn_left, std::min(other->ready, chunk))) : 0;
    }
    return bytes;
  }

  void move_to_the_back(Waiter& waiter) {
    waiters.splice(waiters.end(), waiters, waiters.iterator_to(waiter));
  }

  /// Each pass of the thread is measured once, however many connections it has.
  void note_a_poll(Nanoseconds previous, Nanoseconds now) {
    if (previous < polled_at || now <= previous) return;
    poll_interval.set(next_poll_interval(*poll_interval, static_cast<double>((now - previous).count())));
    polled_at = now;
  }

  std::mutex mutex;
  Relaxed<double> poll_interval;  ///< It may be read without the lock.
  Nanoseconds polled_at{0};
  GateTable::Claim* claim = nullptr;
  boost::intrusive::list<Waiter> waiters;
  std::uint64_t ready = 0;      ///< The waiters' sum.
  std::uint64_t this_turn = 0;  ///< Bytes granted in the communicator's turn among its equals.
  std::uint64_t served_at = 0;  ///< A reading of the table's `acknowledged`.
};

}  // namespace echelon
