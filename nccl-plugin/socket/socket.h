#pragma once

#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "base/units.h"
#include "nccl-plugin/socket/address.h"

namespace echelon::plugin {

/// A TCP socket on which no call blocks. A broken connection throws a Failure that names the peer.
class Socket {
 public:
  Socket() = default;
  /// Takes over a connected stream socket that does not block.
  Socket(int descriptor, std::string peer);
  Socket(Socket&& other) noexcept;
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  /// Port 0 takes any free one.
  static Socket listen(const Address& address);
  /// Starts to connect. Writes take nothing until that has succeeded.
  static Socket connect(const Address& address, const std::function<void(const Socket&)>& prepare = {});
  std::optional<Socket> accept() const;

  /// Both return how many bytes moved, which may be 0. After the peer's last byte, reads set ended().
  std::size_t write(std::span<const iovec> pieces) const;
  std::size_t read(std::span<const iovec> pieces);
  std::size_t write(const void* data, std::size_t size) const;
  std::size_t read(void* data, std::size_t size);
  /// Reads up to that many, to nowhere.
  std::size_t discard(std::size_t size);
  /// For bytes whose loss the reader will notice by itself.
  void write_if_possible(std::uint8_t byte) const noexcept { write_if_possible(std::array{std::byte{byte}}); }
  std::size_t write_if_possible(std::span<const std::byte> bytes) const noexcept;
  bool ended() const { return ended_; }
  void throw_if_ended() const;
  /// Reads nothing. Throws if the peer has closed and left nothing to read.
  void throw_if_abandoned();

  /// Move the rest of a record, of which `done` bytes have moved. True once it is whole.
  bool write_rest(std::span<const std::byte> record, std::size_t& done) const;
  bool read_rest(std::span<std::byte> record, std::size_t& done);

  /// Makes the kernel probe an idle peer, and fail the connection after this much silence.
  void set_peer_timeout(Seconds timeout) const;
  /// Makes the kernel repeat what is unanswered for weeks, and not for a quarter of an hour.
  void never_time_out() const noexcept;
  /// Writes take little enough that each copy is still in the cache when it is sent, and enough to keep the
  /// link busy while the writer is off its core.
  void limit_unsent_bytes() const;
  void set_type_of_service(int tos) const;
  void set_congestion_control(const std::string& name) const;
  /// Ends the connection even if a forked child shares the descriptor. Written bytes still arrive.
  void hang_up() noexcept;

  int descriptor() const { return descriptor_; }
  Address local_address() const;
  Address peer_address() const;
  /// Whether the process is running out of descriptors, so that it should not keep this one without need.
  bool is_near_the_limit() const;
  const std::string& peer() const { return peer_; }
  void name_the_peer(std::string name) { peer_ = std::move(name); }

 private:
  static Socket open(int family, std::string peer);
  void set_option(int level, int name, int value) const;
  std::size_t moved(ssize_t result) const;

  int descriptor_ = -1;
  std::string peer_;
  bool ended_ = false;
};

template <typename T>
std::span<std::byte> bytes_of(T& record) {
  return std::as_writable_bytes(std::span(&record, 1));
}

}  // namespace echelon::plugin
