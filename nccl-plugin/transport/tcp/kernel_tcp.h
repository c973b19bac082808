#pragma once

// What Linux tells of a TCP socket, and the timers that it lets us set.

#include <cstdint>

#include "nccl-plugin/socket/socket.h"

namespace echelon::plugin {

struct TcpState {
  Nanoseconds round_trip;  ///< These two are 0 until the kernel has measured one.
  Nanoseconds shortest_round_trip;
  bool was_reset;
  bool awaits_an_answer;  ///< It has packets in flight, or has probed a closed window in vain.
};

TcpState state_of(const Socket& socket);
/// What a socket has delivered, and how long that took apart from waiting for the reader.
struct Delivery {
  std::uint64_t bytes = 0;
  Nanoseconds busy{0};
};

Delivery delivery_of(const Socket& socket);
/// Written, and not yet acknowledged by the peer's kernel.
std::uint64_t unacknowledged_bytes(const Socket& socket);

/// For an accepted socket, once: how many routers its first packet passed. 0 if that is not known.
std::uint16_t routers_passed(const Socket& socket);
void acknowledge_now(const Socket& socket);
/// Offers the host's queue again whatever it has refused, which the kernel would do only after 200 ms.
void transmit_now(const Socket& socket);

/// When the last packet of a burst is lost, TCP waits 200 ms to send it again, and a collective waits with
/// it. This shortens that to 20 ms. Kernels before Linux 6.15 ignore it, and behave as they do for NCCL.
void retransmit_sooner(const Socket& socket);
/// After an outage, TCP waits about as long again before it sends. This limits that to a second, also from
/// Linux 6.15.
void back_off_less(const Socket& socket);
/// For the receiving end, whose delayed acknowledgement would otherwise pass for a loss.
void acknowledge_sooner(const Socket& socket);

/// Shortens a data socket's timer only while its congestion window is small, through losses or because it is
/// one of many on its NIC. A short timer also restarts that window after every short pause, which would slow
/// any other socket.
class RetransmitTimer {
 public:
  void on_chunk_written(const Socket& socket, bool is_one_of_several) {
    if (chunks_++ % kChunksBetweenLooks == 0) adjust(socket, is_one_of_several);
  }

 private:
  static constexpr std::uint32_t kChunksBetweenLooks = 8;

  void adjust(const Socket& socket, bool is_one_of_several);

  std::uint32_t chunks_ = 0;
  int usual_us_ = 0;  // Not zero while the timer is short.
};

}  // namespace echelon::plugin
