#pragma once

#include <vector>

#include "nccl-plugin/socket/socket.h"

namespace echelon::plugin {

/// A stream of bytes each way between the two ends of a wire, for the Watchdog. It ends with the peer's
/// process.
class ControlSocket {
 public:
  /// Bytes that have passed between the two processes, where their wires share a socket.
  struct Traffic {
    std::uint64_t heard = 0;
    std::uint64_t told = 0;
  };

  virtual ~ControlSocket() = default;

  /// A read is worth making if this descriptor is readable, or has_news().
  virtual int descriptor() const = 0;
  virtual bool has_news() const { return false; }
  /// Throws if the stream was reset.
  virtual std::vector<std::byte> read() = 0;
  virtual bool ended() const = 0;
  /// Returns how many were taken.
  virtual std::size_t write(std::span<const std::byte> bytes) noexcept = 0;
  virtual void hang_up() noexcept = 0;
  virtual void never_time_out() noexcept {}
  virtual Traffic shared_traffic() const { return {}; }
};

/// One that has a socket to itself.
class OwnControlSocket final : public ControlSocket {
 public:
  explicit OwnControlSocket(Socket own) : socket(std::move(own)) {}

  int descriptor() const override { return socket.descriptor(); }
  std::vector<std::byte> read() override {
    std::vector<std::byte> bytes(4096);
    bytes.resize(socket.read(bytes.data(), bytes.size()));
    return bytes;
  }
  bool ended() const override { return socket.ended(); }
  std::size_t write(std::span<const std::byte> bytes) noexcept override {
    return socket.write_if_possible(bytes);
  }
  void hang_up() noexcept override { socket.hang_up(); }
  void never_time_out() noexcept override { socket.never_time_out(); }

  Socket socket;
};

}  // namespace echelon::plugin
