#include "nccl-plugin/transport/tcp/kernel_tcp.h"

#include <linux/sockios.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <utility>

#include "nccl-plugin/base/failure.h"

namespace echelon::plugin {
namespace {

// TCP_RTO_MAX_MS, TCP_RTO_MIN_US and TCP_DELACK_MAX_US, which older headers lack.
constexpr int kLongestTimeout = 44;
constexpr int kLeastTimeout = 45;
constexpr int kLongestAckDelay = 46;

void set(const Socket& socket, int option, int value) {
  setsockopt(socket.descriptor(), IPPROTO_TCP, option, &value, sizeof value);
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

tcp_info info_of(const Socket& socket) {
  tcp_info info{};
  socklen_t size = sizeof info;
  getsockopt(socket.descriptor(), IPPROTO_TCP, TCP_INFO, &info, &size);
  return info;
}

}  // namespace

TcpState state_of(const Socket& socket) {
  using std::chrono::microseconds;
  constexpr std::uint8_t kClosed = 7;  // TCP_CLOSE, whose header clashes with the kernel's.
  const tcp_info info = info_of(socket);
  return {microseconds(info.tcpi_rtt), microseconds(std::min(info.tcpi_min_rtt, info.tcpi_rtt)),
          info.tcpi_state == kClosed, info.tcpi_unacked > 0 || info.tcpi_probes > 1};
}

Delivery delivery_of(const Socket& socket) {
  const tcp_info info = info_of(socket);
  return {info.tcpi_bytes_acked, std::chrono::microseconds(info.tcpi_busy_time - info.tcpi_rwnd_limited)};
}

std::uint64_t unacknowledged_bytes(const Socket& socket) {
  int bytes = 0;
  if (ioctl(socket.descriptor(), SIOCOUTQ, &bytes) != 0) throw system_failure("ask what a socket holds");
  return bytes;
}

std::uint16_t routers_passed(const Socket& socket) {
  std::array<std::uint8_t, 512> headers{};
  socklen_t size = headers.size();
  if (getsockopt(socket.descriptor(), IPPROTO_TCP, TCP_SAVED_SYN, headers.data(), &size) != 0 || size == 0)
    return 0;
  const int hops_left = headers[0] >> 4 == 4 ? headers[8] : headers[7];
  // Hosts start from one of these.
  return (hops_left <= 64 ? 64 : hops_left <= 128 ? 128 : 255) - hops_left;
}

void acknowledge_now(const Socket& socket) { set(socket, TCP_QUICKACK, 1); }

void transmit_now(const Socket& socket) { set(socket, TCP_NODELAY, 1); }

void retransmit_sooner(const Socket& socket) { lower(socket, kLeastTimeout, kShortTimeoutUs); }

void back_off_less(const Socket& socket) { set(socket, kLongestTimeout, 1000); }

void acknowledge_sooner(const Socket& socket) { lower(socket, kLongestAckDelay, kShortTimeoutUs / 2); }

void RetransmitTimer::adjust(const Socket& socket, bool is_one_of_several) {
  constexpr std::uint32_t kSmallWindow = 30;  // In segments. A restart begins with 10.
  const tcp_info info = info_of(socket);
  const bool is_lossy = info.tcpi_total_retrans > info.tcpi_dsack_dups &&
                        info.tcpi_snd_ssthresh <= kSmallWindow && info.tcpi_snd_cwnd <= 2 * kSmallWindow;
  const bool is_small = is_lossy || is_one_of_several;
  if (is_small && usual_us_ == 0) usual_us_ = lower(socket, kLeastTimeout, kShortTimeoutUs);
  if (!is_small && usual_us_ != 0) set(socket, kLeastTimeout, std::exchange(usual_us_, 0));
}

}  // namespace echelon::plugin
