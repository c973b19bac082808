#pragma once

#include <cstdint>

#include "nccl-plugin/socket/socket.h"

namespace echelon::plugin {

/// When the last packet of a burst is lost, TCP waits 200 ms to send it again, and a collective waits with
/// it. This shortens that to 20 ms. Kernels before Linux 6.15 ignore it, and behave as they do for NCCL.
void retransmit_sooner(const Socket& socket);
/// For the receiving end, whose delayed acknowledgement would otherwise pass for a loss.
void acknowledge_sooner(const Socket& socket);

/// Shortens a data socket's timer only while losses keep its congestion window small. A short timer also
/// restarts that window after every short pause, which would slow any other socket.
class RetransmitTimer {
 public:
  void on_chunk_written(const Socket& socket) {
    if (++chunks_ % kChunksBetweenLooks == 0) adjust(socket);
  }

 private:
  static constexpr std::uint32_t kChunksBetweenLooks = 8;

  void adjust(const Socket& socket);

  std::uint32_t chunks_ = 0;
  int usual_us_ = 0;  // Not zero while the timer is short.
};

}  // namespace echelon::plugin
