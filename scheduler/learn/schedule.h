#pragma once

// What the learner does in each iteration, or lap. It depends on the lap's number alone, so ranks that count
// alike switch at the same operation without a word between them.

#include <atomic>
#include <cstdint>
#include <optional>

namespace echelon {

/// From the boldest to the safest.
enum class Mode : std::uint8_t { learned, roles, fair };
constexpr std::size_t kModes = 3;

struct LapTask {
  std::optional<Mode> trial;  ///< Absent: the mode that the last vote chose.
  bool is_timed = false;      ///< For the next vote.
  /// At its end the ranks vote. A safer mode wins if it is faster by more than this share.
  std::optional<double> margin;
  /// In laps: how much later a learned order makes gradients due, to find out whether they can wait.
  double nudge = 0;
  /// In mean gaps between operations: how far each one's deadline may move at random, to try other orders.
  double shake = 0;
};

LapTask task_of(std::uint64_t lap);

/// A lap's number as peers are told it: from 1 to 255 and round, with 0 for none.
constexpr std::uint8_t short_lap(std::uint64_t lap) { return lap % UINT8_MAX + 1; }

/// The latest vote. Each rank votes by its own clock, and passes on the safest vote that it has heard of, so
/// all agree before it takes effect. Thread-safe, with no lock.
class Ballot {
 public:
  static constexpr std::uint32_t kLapsToSpread = 6;
  static constexpr int kBits = 24;  ///< Of a word.

  void cast(std::uint64_t lap, Mode mode) { word_ = word_of(lap, mode); }
  /// What to tell a peer, and what one has told.
  std::uint32_t word() const { return word_.load(std::memory_order_relaxed); }
  void hear(std::uint32_t theirs);
  /// The safest vote so far, whether or not it has taken effect.
  Mode mode() const { return static_cast<Mode>(word() & 3); }
  /// Absent while it is still spreading.
  std::optional<Mode> outcome_at(std::uint64_t lap) const;

 private:
  static std::uint32_t word_of(std::uint64_t lap, Mode mode) {
    return (lap << 2 | static_cast<std::uint32_t>(mode)) % (1U << kBits);
  }

  std::atomic<std::uint32_t> word_{0};
};

}  // namespace echelon
