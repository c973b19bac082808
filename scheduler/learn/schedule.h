#pragma once

// What the learner does in each iteration. It depends on the iteration's number alone, so ranks
// that count alike switch at the same operation without a word between them.
//
// Iterations fall into rounds. A round opens with a trial, in which orders alternate with unordered
// iterations. For the rest of the round an order is in force if every rank saw it win. An order that loses is
// vetoed at once.

#include <cstdint>
#include <optional>

namespace echelon {

/// How an iteration is ordered. One under a coordinator's plan is `planned`, and says nothing in a trial.
enum class Mode : std::uint8_t { learned, roles, fair, planned };

struct IterationTask {
  enum class Kind : std::uint8_t {
    standing,  ///< Whatever the trial chose.
    trial,
    probe,   ///< Part of a trial: a learned order with the roles turned round, to show what does not wait.
    search,  ///< A learned order, varied at random.
    control  ///< Unordered, to see whether the order still helps.
  };

  std::uint32_t round = 0;
  Kind kind = Kind::standing;
  Mode mode = Mode::fair;  ///< Unless it is standing.
  bool opens_a_trial = false;
  bool ends_a_trial = false;  ///< At its end the ranks vote.

  /// A job may be recognised too late for the first trial, which is held again for it.
  bool is_a_repeat = false;
  /// In iterations: how much later a learned order makes gradients due, to find out whether they can wait.
  double bias = 0;
  /// In mean gaps between operations: how far each one's deadline may move at random, to try other orders.
  double noise = 0;
};

IterationTask task_of(std::uint64_t iteration);
/// The round that a rank votes in once the iteration is over. It turns a few iterations early, which leaves
/// unordered iterations to compare the trial's first with.
inline std::uint32_t round_of(std::uint64_t finished_iteration) {
  return task_of(finished_iteration + 4).round;
}
/// What a rank that has finished the trial does in its repeat.
constexpr IterationTask without_the_repeat(const IterationTask& task) {
  return task.is_a_repeat ? IterationTask{task.round} : task;
}

/// A comparison alternates blocks of iterations between Echelon and the baseline, which is NCCL's behaviour:
/// no order, and one path. One block of each makes a pair.
struct ComparedIteration {
  static constexpr std::uint64_t kInABlock = 3;

  std::uint64_t pair = 0;
  std::uint64_t place = 0;  ///< In its block.
  bool is_baseline = false;
};

/// Empty until the first trial is over. A rank also leaves out the iterations that it has in later trials.
std::optional<ComparedIteration> compared_in(std::uint64_t iteration);

/// The first iteration in which the first trial's outcome is in force, and the second's.
constexpr std::uint64_t kFirstOutcome = 19;
constexpr std::uint64_t kSecondOutcome = 208;

/// An iteration's number as peers are told it: from 1 to 255 and round, with 0 for none.
constexpr std::uint8_t short_iteration(std::uint64_t iteration) { return iteration % UINT8_MAX + 1; }

}  // namespace echelon
