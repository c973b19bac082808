#include "nccl-plugin/tcp/retransmit_timer.h"

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

#include <utility>

namespace echelon::plugin {
namespace {

// TCP_RTO_MIN_US and TCP_DELACK_MAX_US, which older headers lack.
constexpr int kLeastTimeout = 45;
constexpr int kLongestAckDelay = 46;

void set(const Socket& socket, int option, int microseconds) {
  setsockopt(socket.descriptor(), IPPROTO_TCP, option, &microseconds, sizeof microseconds);
}

/// Leaves a lower setting of the host's alone. Returns the former value, or 0 if the kernel has none.
int lower(const Socket& socket, int option, int microseconds) {
  int former = 0;
  socklen_t size = sizeof former;
  getsockopt(socket.descriptor(), IPPROTO_TCP, option, &former, &size);
  if (former > microseconds) set(socket, option, microseconds);
  return former;
}

constexpr int kShortTimeoutUs = 20'000;

}  // namespace

void retransmit_sooner(const Socket& socket) { lower(socket, kLeastTimeout, kShortTimeoutUs); }

void acknowledge_sooner(const Socket& socket) { lower(socket, kLongestAckDelay, kShortTimeoutUs / 2); }

void RetransmitTimer::adjust(const Socket& socket) {
  constexpr std::uint32_t kSmallWindow = 30;  // In segments. A restart begins with 10.
  tcp_info info{};
  socklen_t size = sizeof info;
  if (getsockopt(socket.descriptor(), IPPROTO_TCP, TCP_INFO, &info, &size) != 0) return;
  const bool is_lossy = info.tcpi_total_retrans > info.tcpi_dsack_dups &&
                        info.tcpi_snd_ssthresh <= kSmallWindow && info.tcpi_snd_cwnd <= 2 * kSmallWindow;
  if (is_lossy && usual_us_ == 0) usual_us_ = lower(socket, kLeastTimeout, kShortTimeoutUs);
  if (!is_lossy && usual_us_ != 0) set(socket, kLeastTimeout, std::exchange(usual_us_, 0));
}

}  // namespace echelon::plugin
