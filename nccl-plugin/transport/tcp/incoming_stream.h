#pragma once

#include <map>

#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/socket/socket.h"

namespace echelon::plugin {

/// The reading end of a stream that may move from socket to socket. Each byte is read once, and only here,
/// so nothing that is late or repeated can reach a buffer.
class IncomingStream {
 public:
  /// `position` is that of the socket's first byte.
  void add(Socket socket, std::uint32_t generation, std::uint64_t position);
  std::size_t read(std::span<const iovec> pieces);

  /// The one to read from, or null if all have ended.
  const Socket* socket() const { return parts_.empty() ? nullptr : &parts_.begin()->second.socket; }
  /// How the last socket ended.
  const std::optional<Failure>& end() const { return end_; }
  bool has_several_sockets() const { return parts_.size() > 1; }
  void hang_up() noexcept;

 private:
  struct Part {
    Socket socket;
    std::uint64_t first;
    std::uint64_t next;
  };

  std::map<std::uint32_t, Part> parts_;  // By generation.
  std::uint64_t position_ = 0;
  std::uint32_t least_generation_ = 0;
  std::optional<Failure> end_;
};

}  // namespace echelon::plugin
