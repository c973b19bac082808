#pragma once

// The TCP transport's records. Chunks go forward on their lane's socket, and replies come back on one of
// their own. A socket that is closed with replies unread is reset, which would drop a finished sender's last
// bytes.

#include <cstdint>

namespace echelon::plugin {

/// Followed by `length` bytes.
struct ChunkHeader {
  std::uint8_t slot;
  std::uint8_t index;
  std::uint8_t confirm;
  std::uint8_t is_eager;
  std::uint32_t message_size;
  std::uint32_t offset;
  std::uint32_t length;
};

enum class ReplyKind : std::uint16_t { credit = 1, confirmation = 2 };

struct Reply {
  ReplyKind kind;
  std::uint16_t place;  ///< A credit's slot, or a confirmation's lane.
  std::uint32_t count;  ///< The OfferedBuffers that follow, or the lane's chunks so far, modulo 2^32.
};

struct OfferedBuffer {
  std::uint32_t size;
  std::int32_t tag;
  std::uint32_t news;
};

}  // namespace echelon::plugin
