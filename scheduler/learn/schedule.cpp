#include "scheduler/learn/schedule.h"

namespace echelon {
namespace {

constexpr std::uint64_t kProbe = 3;  // The first lap that the learner can be sure to steer.
/// The lap after it turns the roles round, to show what does not wait for sends.
constexpr double kReversal = -2;
constexpr std::uint64_t kFirstOrder = kProbe + 4;  // The first lap whose order has seen both.
constexpr std::uint64_t kFirstVote = 11;
constexpr double kFirstMargin = 0.04;  // It rests on a lap or two of each mode.

constexpr std::uint64_t kFirstTrial = 20;
constexpr std::uint64_t kSecondTrial = 192;
constexpr std::uint64_t kTrialEvery = 1024;
constexpr std::uint64_t kBlock = 3;  // Its first lap is not timed, since ranks may count one apart.
constexpr std::uint64_t kTrialLaps = 4 * kModes * kBlock;
constexpr double kTrialMargin = 0.002;

constexpr std::uint64_t kFirstSearch = 64;
constexpr std::uint64_t kSearchLaps = 100;
constexpr double kLargestNudge = 0.25;
constexpr double kShake = 1.5;

}  // namespace

LapTask task_of(std::uint64_t lap) {
  if (lap <= kFirstVote) {
    LapTask task{.is_timed = lap > 0 && (lap <= kProbe || lap >= kFirstOrder),
                 .nudge = lap == kProbe + 1 ? kReversal : 0};
    if (lap <= kProbe) task.trial = lap == kProbe ? Mode::fair : Mode::roles;
    if (lap == kFirstVote) task.margin = kFirstMargin;
    return task;
  }
  const std::uint64_t start = lap >= kTrialEvery    ? lap - lap % kTrialEvery
                              : lap >= kSecondTrial ? kSecondTrial
                                                    : kFirstTrial;
  if (const std::uint64_t place = lap - start; lap >= start && place < kTrialLaps) {
    return {.trial = static_cast<Mode>(place / kBlock % kModes),
            .is_timed = place % kBlock > 0,
            .margin = place + 1 == kTrialLaps ? std::optional(kTrialMargin) : std::nullopt};
  }
  const std::uint64_t place = lap - kFirstSearch;
  if (lap < kFirstSearch || place >= kSearchLaps) return {};
  if (place % 2 == 1) return {.shake = kShake};
  const std::uint64_t round = place / 4;
  return {.nudge = (place % 4 == 0 ? kLargestNudge : -kLargestNudge) / static_cast<double>(1 + round),
          .shake = kShake};
}

void Ballot::hear(std::uint32_t theirs) {
  theirs %= 1U << kBits;
  std::uint32_t own = word();
  while (theirs > own && theirs >> 2 == own >> 2 && (theirs & 3) < kModes &&
         !word_.compare_exchange_weak(own, theirs)) {
  }
}

std::optional<Mode> Ballot::outcome_at(std::uint64_t lap) const {
  const std::uint32_t own = word();
  const std::uint32_t laps_since = (word_of(lap, Mode::learned) - (own & ~3U)) % (1U << kBits) >> 2;
  if (laps_since < kLapsToSpread) return std::nullopt;
  return static_cast<Mode>(own & 3);
}

}  // namespace echelon
