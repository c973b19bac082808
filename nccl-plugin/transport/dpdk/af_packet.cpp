#include "nccl-plugin/transport/dpdk/af_packet.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <net/ethernet.h>
#include <sys/socket.h>

#include <filesystem>

namespace echelon::plugin {

std::size_t af_packet_frame_bytes(int mtu) {
  constexpr std::size_t kUnit = 2048;
  constexpr std::size_t kRingsHeader = 128;
  return (mtu + kRingsHeader + kUnit - 1) / kUnit * kUnit;
}

std::string af_packet_arguments(const PortRequest& request, std::uint32_t frames) {
  constexpr std::size_t kFramesInABlock = 32;  // Whole pages of any size.
  const std::size_t bytes = af_packet_frame_bytes(request.mtu);
  // Through the interface's queue, so that it is shaped, and so that other ranks on the host see the frames.
  return std::string("iface=") + request.interface + ",qdisc_bypass=0,framesz=" + std::to_string(bytes) +
         ",blocksz=" + std::to_string(kFramesInABlock * bytes) + ",framecnt=" + std::to_string(frames);
}

std::set<int> packet_sockets() {
  std::set<int> sockets;
  std::error_code no_proc;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd", no_proc)) {
    const int descriptor = std::stoi(entry.path().filename());
    int domain = 0;
    socklen_t size = sizeof domain;
    if (getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 && domain == AF_PACKET)
      sockets.insert(descriptor);
  }
  return sockets;
}

bool tune_packet_socket(int socket, std::uint16_t udp_port) {
  constexpr int kQueued = 16 << 20;
  fcntl(socket, F_SETFD, FD_CLOEXEC);
  const bool is_ample = setsockopt(socket, SOL_SOCKET, SO_SNDBUFFORCE, &kQueued, sizeof kQueued) == 0;
  if (!is_ample) setsockopt(socket, SOL_SOCKET, SO_SNDBUF, &kQueued, sizeof kQueued);
  if (udp_port == 0) return is_ample;
  constexpr std::uint32_t kTypeAt = 12;
  constexpr std::uint32_t kPortAt = 36;
  std::array<sock_filter, 6> program{
      {BPF_STMT(BPF_LD | BPF_H | BPF_ABS, kTypeAt), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETHERTYPE_ARP, 2, 0),
       BPF_STMT(BPF_LD | BPF_H | BPF_ABS, kPortAt), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, udp_port, 0, 1),
       BPF_STMT(BPF_RET | BPF_K, UINT32_MAX), BPF_STMT(BPF_RET | BPF_K, 0)}};
  const sock_fprog filter{program.size(), program.data()};
  setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter);
  return is_ample;
}

void resume_sending(int socket) { send(socket, nullptr, 0, MSG_DONTWAIT); }

}  // namespace echelon::plugin
