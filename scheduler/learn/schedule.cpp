#include "scheduler/learn/schedule.h"

#include <array>
#include <bit>

namespace echelon {
namespace {

using Kind = IterationTask::Kind;

/// By then a rank has found its pattern, or has taken it from its peers.
constexpr std::uint64_t kFirstTrial = 5;
constexpr std::uint64_t kRepeat = 21;
constexpr std::uint64_t kSecondTrial = 176;
constexpr std::uint64_t kTrialEvery = 512;
/// The first trial is short, and later ones can tell a smaller gain from noise.
constexpr std::uint64_t kFirstTurns = 2;
constexpr std::uint64_t kLaterTurns = 8;
/// An iteration's length is known two iterations later, and a vote then has to reach every rank.
constexpr std::uint64_t kIterationsToAgree = 3;
constexpr std::uint64_t kOpeningIterations = 6;
constexpr std::uint64_t kControlEvery = 32;

constexpr std::uint64_t kFirstSearch = 64;
constexpr std::uint64_t kSearchIterations = 100;
constexpr double kReversal = -2;
constexpr double kLargestBias = 0.25;
constexpr double kNoise = 1.5;

constexpr std::uint64_t last_of_a_trial(std::uint64_t turns) { return kOpeningIterations + 3 * turns - 2; }
static_assert(kFirstOutcome == kFirstTrial + last_of_a_trial(kFirstTurns) + kIterationsToAgree + 1);
static_assert(kSecondOutcome == kSecondTrial + last_of_a_trial(kLaterTurns) + kIterationsToAgree + 1);

/// An order's first iteration is three after any other's, and it comes round every third. So a loss is known,
/// and vetoed, before another can be added to it.
std::optional<IterationTask> in_a_trial(std::uint64_t place, std::uint64_t turns) {
  constexpr std::array kTurn{Mode::learned, Mode::roles, Mode::fair};
  const std::uint64_t last = last_of_a_trial(turns);
  if (place > last + kIterationsToAgree) return std::nullopt;
  if (place == 0) return IterationTask{.kind = Kind::trial, .mode = Mode::roles, .opens_a_trial = true};
  if (place == 3) return IterationTask{.kind = Kind::probe, .mode = Mode::learned, .bias = kReversal};
  if (place < kOpeningIterations || place > last) return IterationTask{.kind = Kind::trial};
  return IterationTask{
      .kind = Kind::trial, .mode = kTurn.at((place - kOpeningIterations) % 3), .ends_a_trial = place == last};
}

IterationTask between_trials(std::uint64_t iteration) {
  if (iteration % kControlEvery == kControlEvery - 1 && iteration > kControlEvery)
    return {.kind = Kind::control};
  const std::uint64_t place = iteration - kFirstSearch;
  if (iteration < kFirstSearch || place >= kSearchIterations) return {};
  const std::uint64_t step = place / 4;
  const double bias = (place % 4 == 0 ? kLargestBias : -kLargestBias) / static_cast<double>(1 + step);
  return {.kind = Kind::search, .mode = Mode::learned, .bias = place % 2 == 1 ? 0 : bias, .noise = kNoise};
}

}  // namespace

IterationTask task_of(std::uint64_t iteration) {
  if (iteration < kFirstTrial) return {.kind = Kind::control};
  if (iteration < kSecondTrial) {
    std::optional<IterationTask> task =
        in_a_trial(iteration - (iteration < kRepeat ? kFirstTrial : kRepeat), kFirstTurns);
    if (task) task->is_a_repeat = iteration >= kRepeat;
    return task.value_or(between_trials(iteration));
  }
  const std::uint64_t since = iteration - kSecondTrial;
  IterationTask task = in_a_trial(since % kTrialEvery, kLaterTurns).value_or(between_trials(iteration));
  task.round = 1 + since / kTrialEvery;
  return task;
}

/// The pairs' order is the Thue-Morse sequence. It cancels a drift, and has no period that a job could share.
std::optional<ComparedIteration> compared_in(std::uint64_t iteration) {
  if (iteration < kFirstOutcome) return std::nullopt;
  const std::uint64_t block = (iteration - kFirstOutcome) / ComparedIteration::kInABlock;
  return ComparedIteration{block / 2, (iteration - kFirstOutcome) % ComparedIteration::kInABlock,
                           std::popcount(block) % 2 == 1};
}

}  // namespace echelon
