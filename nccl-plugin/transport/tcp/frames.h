#pragma once

// The TCP transport's records. Chunks go forward on a stream for each lane and path, and nothing comes back
// there: a socket that is closed with bytes unread is reset, which would drop a finished sender's last ones.
// Credits and control sockets share one control stream, for all the connections between two processes.
//
// A stream outlives its socket. Its caller may call again, and go on from a given byte.

#include <array>
#include <cstdint>

#include "scheduler/paths/path_set.h"

namespace echelon::plugin {

/// Followed by `length` bytes.
struct ChunkHeader {
  std::uint32_t receive;  ///< Counts credits, modulo 2^32. The chunk waits until that one is posted.
  std::uint16_t index;
  std::uint16_t confirm;  ///< The sender waits for TCP's acknowledgement, so it should not be delayed.
  std::uint32_t message_size;
  std::uint32_t offset;
  std::uint32_t length;
};

using Token = std::array<std::uint8_t, 16>;

enum class PathWish : std::uint8_t { one, where_hashed, several };

/// The first record each way on a connection's first socket.
struct Hello {
  Token process;  ///< The end with the lower one calls the other for the control stream.
  Token paths;    ///< From the receiver, for the calls that give the connection further sockets.
  std::array<std::uint8_t, 16> address;  ///< At which it takes calls.
  std::uint16_t port;
  std::uint16_t routers;  ///< From the receiver: how many the sender's first call passed.
  std::uint8_t address_size;
  PathWish wish;
};

/// The second, which the called end writes first. That end then confirms the answer with one byte.
struct Joining {
  Token control;          ///< Names the control stream.
  std::uint32_t channel;  ///< The writer's number for this connection there.
};

/// A credit is one of these for each buffer.
struct OfferedBuffer {
  std::uint32_t size;
  std::int32_t tag;
  std::uint32_t news;
};

/// On the control stream, followed by `length` bytes.
struct ControlHeader {
  enum class Kind : std::uint16_t { credit, control_socket, close, nothing };

  std::uint32_t channel;  ///< The reader's number.
  std::uint32_t read;     ///< Bytes of the opposite direction, modulo 2^32.
  Kind kind;
  std::uint16_t length;
};

constexpr std::uint16_t kControlStream = UINT16_MAX;
constexpr std::uint16_t stream_of(std::size_t lane, std::size_t path) {
  return lane * PathSet::kMostPaths + path;
}

/// Opens a further call.
struct Resumption {
  Token token;
  /// In the stream, of the first byte on this socket. For the control stream it counts the earlier sockets,
  /// and each end then begins with its position, in 8 bytes.
  std::uint64_t position;
  std::uint32_t generation;  ///< Counts the stream's sockets.
  std::uint16_t stream;
  /// The receiver may hang up on it. Otherwise it answers with one byte.
  std::uint16_t is_optional;
};

}  // namespace echelon::plugin
