#include "scheduler/learn/ballot.h"

#include <cstdlib>

namespace echelon {
namespace {

constexpr int kLapShift = 4;

std::uint32_t word_of(std::uint64_t lap) { return (lap << kLapShift) % (1U << Ballot::kBits); }

}  // namespace

void Ballot::begin(std::uint32_t round, std::uint64_t lap) {
  has_voted_ = false;
  lap_ = lap;
  word_ = word_of(lap);
  round_ = round;
}

void Ballot::move_to(std::uint64_t lap) {
  lap_ = lap;
  for (std::uint32_t own = word(); !word_.compare_exchange_weak(own, word_of(lap) | (own & kVetoes));) {
  }
}

/// A peer that counts other laps has judged another pattern, such as its own micro-batches.
void Ballot::hear_news(std::uint32_t theirs) {
  constexpr int kUnused = 32 - kBits;
  std::uint32_t own = word();
  const std::int64_t lap = static_cast<std::int64_t>(lap_.load());
  const std::int64_t ahead =
      static_cast<std::int32_t>(((theirs & ~kVetoes) - word_of(lap)) << kUnused) >> (kUnused + kLapShift);
  // Ranks hear of a lap's end at different times, and short laps make that several.
  if (std::abs(ahead) > 2 + lap / 16 || round_of(lap + ahead) != round_) return;
  word_.compare_exchange_strong(own, own | (theirs & kVetoes));
}

Mode Ballot::outcome(std::uint32_t round) const {
  if (!has_voted(round)) return Mode::fair;
  const bool learned = !is_vetoed(round, kNoLearnedOrder);
  if (!is_vetoed(round, kNoRoles) && (!learned || is_vetoed(round, kRolesAreFaster))) return Mode::roles;
  return learned ? Mode::learned : Mode::fair;
}

}  // namespace echelon
