#pragma once

// The TCP transport's records. Chunks go forward on a stream for each lane and path, and credits come back on
// one of their own. A socket that is closed with credits unread is reset, which would drop a finished
// sender's last bytes.
//
// A stream outlives its socket. The sender may call the receiver again, and go on from a given byte.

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

/// Opens the stream of credits.
struct Invitation {
  Token token;
  std::uint16_t port;     ///< For further calls. 0 if the receiver takes none.
  std::uint16_t routers;  ///< That the sender's first call passed.
};

/// Followed by that many OfferedBuffers.
struct CreditHeader {
  std::uint32_t count;
};

struct OfferedBuffer {
  std::uint32_t size;
  std::int32_t tag;
  std::uint32_t news;
};

constexpr std::uint16_t kCreditStream = UINT16_MAX;
constexpr std::uint16_t stream_of(std::size_t lane, std::size_t path) {
  return lane * PathSet::kMostPaths + path;
}

/// Opens a further call.
struct Resumption {
  Token token;
  std::uint64_t position;    ///< In the stream, of the first byte on this socket.
  std::uint32_t generation;  ///< Counts the stream's sockets.
  std::uint16_t stream;
  /// The receiver may hang up on it. Otherwise it answers with one byte.
  std::uint16_t is_optional;
};

}  // namespace echelon::plugin
