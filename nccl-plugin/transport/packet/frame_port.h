#pragma once

// Between the plugin and libechelon-dpdk.so, which alone links DPDK. No exception crosses it.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace echelon::plugin {

using Mac = std::array<std::uint8_t, 6>;
using Frame = std::span<const std::byte>;

/// Moves Ethernet frames, and may lose any. Used by one thread at a time.
class FramePort {
 public:
  static constexpr std::size_t kBurst = 32;

  virtual ~FramePort() = default;
  /// Up to a burst, valid until the next call.
  virtual std::span<const Frame> receive() = 0;
  virtual bool has_room() = 0;
  /// Space for the next frame. There must be room.
  virtual std::byte* add(std::size_t size) = 0;
  /// Hands over what was added, as far as the device takes it.
  virtual void transmit() = 0;

  Mac mac{};
  std::uint32_t receive_ring = 0;  ///< How many frames can wait to be received.
  std::uint32_t megabits = 0;      ///< 0 if unknown.
};

struct PortRequest {
  const char* device;     ///< As DPDK names it, or null.
  const char* interface;  ///< Otherwise the kernel's, on which only ARP and `udp_port` are heard.
  std::uint16_t udp_port;
  int mtu;
  std::span<const char* const> eal;
  std::span<char> error;
};

/// Returns null, with the reason in the request's `error`.
using OpenPort = FramePort*(const PortRequest& request) noexcept;
constexpr const char* kOpenPortSymbol = "echelon_open_port_v1";

}  // namespace echelon::plugin
