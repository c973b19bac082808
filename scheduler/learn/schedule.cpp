#include "scheduler/learn/schedule.h"

#include <array>

namespace echelon {
namespace {

using Kind = LapTask::Kind;

/// By then a rank has found its pattern, or has taken it from its peers.
constexpr std::uint64_t kFirstTrial = 5;
constexpr std::uint64_t kRepeat = 21;
constexpr std::uint64_t kSecondTrial = 176;
constexpr std::uint64_t kTrialEvery = 512;
/// The first trial is short, and later ones can tell a smaller gain from noise.
constexpr std::uint64_t kFirstTurns = 2;
constexpr std::uint64_t kLaterTurns = 8;
/// A lap's length is known two laps later, and a vote then has to reach every rank.
constexpr std::uint64_t kLapsToAgree = 3;
constexpr std::uint64_t kOpeningLaps = 6;
constexpr std::uint64_t kControlEvery = 32;

constexpr std::uint64_t kFirstSearch = 64;
constexpr std::uint64_t kSearchLaps = 100;
constexpr double kReversal = -2;
constexpr double kLargestNudge = 0.25;
constexpr double kShake = 1.5;

constexpr std::uint64_t last_of_a_trial(std::uint64_t turns) { return kOpeningLaps + 3 * turns - 2; }
static_assert(kFirstOutcome == kFirstTrial + last_of_a_trial(kFirstTurns) + kLapsToAgree + 1);
static_assert(kSecondOutcome == kSecondTrial + last_of_a_trial(kLaterTurns) + kLapsToAgree + 1);

/// An order's first lap is three after any other's, and it comes round every third. So a loss is known, and
/// vetoed, before another can be added to it.
std::optional<LapTask> in_a_trial(std::uint64_t place, std::uint64_t turns) {
  constexpr std::array kTurn{Mode::learned, Mode::roles, Mode::fair};
  const std::uint64_t last = last_of_a_trial(turns);
  if (place > last + kLapsToAgree) return std::nullopt;
  if (place == 0) return LapTask{.kind = Kind::trial, .mode = Mode::roles, .opens_a_trial = true};
  if (place == 3) return LapTask{.kind = Kind::probe, .mode = Mode::learned, .nudge = kReversal};
  if (place < kOpeningLaps || place > last) return LapTask{.kind = Kind::trial};
  return LapTask{
      .kind = Kind::trial, .mode = kTurn.at((place - kOpeningLaps) % 3), .ends_a_trial = place == last};
}

LapTask between_trials(std::uint64_t lap) {
  if (lap % kControlEvery == kControlEvery - 1 && lap > kControlEvery) return {.kind = Kind::control};
  const std::uint64_t place = lap - kFirstSearch;
  if (lap < kFirstSearch || place >= kSearchLaps) return {};
  const std::uint64_t step = place / 4;
  const double nudge = (place % 4 == 0 ? kLargestNudge : -kLargestNudge) / static_cast<double>(1 + step);
  return {.kind = Kind::search, .mode = Mode::learned, .nudge = place % 2 == 1 ? 0 : nudge, .shake = kShake};
}

}  // namespace

LapTask task_of(std::uint64_t lap) {
  if (lap < kFirstTrial) return {.kind = Kind::control};
  if (lap < kSecondTrial) {
    std::optional<LapTask> task = in_a_trial(lap - (lap < kRepeat ? kFirstTrial : kRepeat), kFirstTurns);
    if (task) task->is_a_repeat = lap >= kRepeat;
    return task.value_or(between_trials(lap));
  }
  const std::uint64_t since = lap - kSecondTrial;
  LapTask task = in_a_trial(since % kTrialEvery, kLaterTurns).value_or(between_trials(lap));
  task.round = 1 + since / kTrialEvery;
  return task;
}

}  // namespace echelon
