#include "scheduler/learn/votes.h"

#include <cstdlib>

namespace echelon {
namespace {

constexpr int kIterationShift = 7;

std::uint32_t word_of(std::uint64_t iteration) {
  return (iteration << kIterationShift) % (1U << Votes::kBits);
}

}  // namespace

void Votes::begin(std::uint32_t round, std::uint64_t iteration) {
  has_voted_ = false;
  iteration_ = iteration;
  word_ = word_of(iteration);
  round_ = round;
}

void Votes::move_to(std::uint64_t iteration) {
  iteration_ = iteration;
  for (std::uint32_t own = word_; !word_.compare_exchange_weak(own, word_of(iteration) | (own & kVetoes));) {
  }
}

/// A peer that counts other iterations has judged another pattern, such as its own micro-batches.
void Votes::hear_news(std::uint32_t theirs) {
  constexpr int kUnused = 32 - kBits;
  std::uint32_t own = word_;
  const std::int64_t iteration = static_cast<std::int64_t>(iteration_.load());
  const std::int64_t ahead =
      static_cast<std::int32_t>((word_of(theirs >> kIterationShift) - word_of(iteration)) << kUnused) >>
      (kUnused + kIterationShift);
  // Ranks hear of an iteration's end at different times, and short iterations make that several.
  if (std::abs(ahead) > 2 + iteration / 16 || round_of(iteration + ahead) != round_) return;
  word_.compare_exchange_strong(own, own | (theirs & kVetoes));
}

/// The count wraps, so one that is less than half way round is ahead.
void Votes::hear_of_paths(std::uint32_t theirs) {
  std::uint32_t own = changes_;
  const std::uint32_t ahead = ((theirs >> kChangesShift) - own) & kChanges;
  if (ahead <= kChanges / 2) changes_.compare_exchange_strong(own, own + ahead);
}

Mode Votes::outcome(std::uint32_t round) const {
  if (!has_voted(round)) return Mode::fair;
  const bool learned = !is_vetoed(round, kNoLearnedOrder);
  if (!is_vetoed(round, kNoRoles) && (!learned || is_vetoed(round, kRolesAreFaster))) return Mode::roles;
  return learned ? Mode::learned : Mode::fair;
}

}  // namespace echelon
