#pragma once

// What the two ends of a verbs connection tell each other.
//
// Set-up takes four messages on the control socket: the receiver's number of rails, the sender's
// introduction, the receiver's, and the sender's word that its queue pairs can take a credit.

#include <cstring>

#include "nccl-plugin/transport/control_messages.h"
#include "nccl-plugin/transport/verbs/queue_pair.h"
#include "scheduler/paths/path_set.h"
#include "scheduler/plan/plan.h"

namespace echelon::plugin {

/// A lane has a queue pair for each path. Path p starts on rail p modulo the number of rails, at either end.
constexpr std::size_t kMostPaths = PathSet::kMostPaths;

struct Introduction {
  std::uint64_t mailbox = 0;
  Keys mailbox_keys{};
  std::array<PortAddress, kMostRails> ports;
  std::uint8_t rails = 0;
  std::uint8_t lanes = 0;
  std::uint8_t paths = 0;
  Marking top_marking;  ///< The sender's, which the receiver's credits and acknowledgements take.
  std::uint8_t may_recover = 0;
  std::array<std::uint8_t, 2> reserved{};
  std::array<PairAddress, kMostTrafficClasses * kMostPaths> pairs;

  bool is_possible() const {
    return rails >= 1 && rails <= kMostRails && lanes >= 1 && lanes <= kMostTrafficClasses && paths >= 1 &&
           paths <= kMostPaths;
  }
};
static_assert(std::has_unique_object_representations_v<Introduction>);

/// How the ends change their paths later. The sender asks for a spare queue pair (`open`), and always gets an
/// answer (`opened` or `refused`). It proves the spare with a write of no bytes, and then gives it a path's
/// place (`assign`), or gives it up (`drop`).
///
/// The receiver takes down the queue pair that had the place, so that no late write can land, and says how
/// many of its immediates arrived (`assigned`). The sender repeats only what followed them.
///
/// A receiver whose queue pair fails says so (`broken`), and the sender repeats that to show that it has
/// heard.
struct PathMessage {
  enum class Kind : std::uint8_t { open, opened, drop, assign, assigned, broken, refused };

  PathMessage(Kind kind, std::size_t lane, std::size_t index, std::size_t route = 0, std::uint32_t serial = 0,
              PairAddress pair = {}, std::uint32_t arrivals = 0)
      : kind(kind), lane(lane), index(index), route(route), serial(serial), pair(pair), arrivals(arrivals) {}
  operator ControlMessages::Message() const { return std::bit_cast<ControlMessages::Message>(*this); }

  Kind kind;
  std::uint8_t lane;
  std::uint8_t index;
  std::uint8_t route;
  std::uint32_t serial;  ///< Of the spare. To assign none closes the path.
  PairAddress pair;
  std::uint32_t arrivals;
};

/// The immediate of a message's last write on a path, and of each chunk of one that is spread.
struct Arrival {
  static constexpr int kSizeBits = 22;
  /// A size from here up is written to the receiver's mailbox first.
  static constexpr std::uint32_t kSizeInMailbox = (1U << kSizeBits) - 1;
  /// In place of the size of a message that is spread. Before its last part, the mailbox is told of the
  /// whole.
  static constexpr std::uint32_t kPart = 0;
  static constexpr std::uint32_t kLastPart = 1;

  std::uint32_t size : kSizeBits;
  std::uint32_t is_a_part : 1;  ///< With any other size it is a stripe, and each first path brings one.
  std::uint32_t buffer : 9;
};
static_assert(sizeof(Arrival) == 4 && kReceiveBuffers == 1U << 9);

struct MessageSize {
  std::uint32_t bytes;
  std::uint32_t parts;
};

/// Credits are written to the sender's mailbox, and their bytes may land in any order. Each target's checksum
/// shows that it is whole, and belongs to the credit of that number and not to the slot's last.
inline std::uint32_t checksum_of(const Target& target, std::uint32_t count, std::uint32_t number) {
  constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  static_assert(offsetof(Target, checksum) == 36);
  std::array<std::uint64_t, 4> words;
  std::memcpy(words.data(), &target, sizeof words);
  const auto mixed = [](std::uint64_t sum, std::uint64_t word) { return (std::rotl(sum, 32) ^ word) * kOdd; };
  const std::uint64_t first = (std::uint64_t{target.keys.back()} << 32 | count) * kOdd;
  // The number is added last, so that an earlier credit cannot match by chance.
  return (mixed(mixed(mixed(mixed(first, words[0]), words[1]), words[2]), words[3]) >> 32) + number;
}

/// An end's registered records. Whole pages, since on old kernels a forked child loses every page that a
/// registration touches.
struct alignas(4096) Mailbox {
  std::array<Credit, kReceiveSlots> credits;
  std::array<MessageSize, kReceiveBuffers> sizes;
  std::uint64_t own_keepalive;
  std::uint64_t peers_keepalive;
  std::uint64_t flushed;
};

}  // namespace echelon::plugin
