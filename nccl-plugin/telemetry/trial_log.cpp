#include "nccl-plugin/telemetry/trial_log.h"

#include <fmt/core.h>

#include <utility>

#include "base/text.h"
#include "nccl-plugin/base/path_events.h"

namespace echelon::plugin {

void TrialLog::update(bool is_order_given) {
  is_order_given_ = is_order_given;
  tell_of_the_order();
  tell_of_the_paths();
  // A job that is killed, or never closes its communicators, has no last line.
  const std::size_t pairs = learner_.comparison().pairs();
  if (pairs == 0) next_pairs_ = PairedGain::kFewestPairs;
  if (pairs < next_pairs_) return;
  next_pairs_ = 2 * pairs;
  tell(comparison());
}

void TrialLog::tell_of_the_order() {
  const IterationTask task = without_the_repeat(task_of(learner_.iteration()));
  const Evidence::Scores& scores = learner_.scores();
  const auto [learned, roles, fair] = scores;
  if (task.kind != IterationTask::Kind::standing || !votes_.has_voted(task.round)) return;
  const Mode chosen = votes_.outcome(task.round);
  if (learned + roles == Seconds{0} || std::exchange(order_, chosen) == chosen) return;
  const std::array<std::string, 3> orders{is_order_given_ ? "the given order" : "the learned order", "roles",
                                          "no order"};
  std::vector<std::string> timed;
  for (std::size_t mode = 0; mode < scores.size(); ++mode) {
    if (scores.at(mode) > Seconds{0})
      timed.push_back(to_string(scores.at(mode)) + " with " + orders.at(mode));
  }
  const std::string message =
      fmt::format("in a trial, iterations of {} operations took {}; going on with {}", learner_.period(),
                  join(timed), orders.at(static_cast<std::size_t>(chosen)));
  // Whoever gave an order expects it to be used.
  if (is_order_given_ && chosen == Mode::fair) return log_warning(message);
  log_info(message);
}

void TrialLog::tell_of_the_paths() {
  const bool bars = votes_.bars_paths();
  if (std::exchange(bars_paths_, bars) == bars || settings_.paths || PathEvents::opened == 0) return;
  log_info(fmt::format("iterations take {}; {}", to_string(learner_.iteration_length()),
                       bars ? "keeping to one path, to see whether further paths help the job"
                            : "going on with further paths"));
}

std::string_view TrialLog::order() const {
  if (!order_) return learner_.period() > 0 && learner_.iteration() < kFirstOutcome ? "trial" : "none";
  if (order_ == Mode::learned) return is_order_given_ ? "given" : "learned";
  return order_ == Mode::roles ? "roles" : "none";
}

std::string TrialLog::comparison() const {
  const BlockComparison& blocks = learner_.comparison();
  const std::optional<Gain> gain = blocks.gain();
  if (!gain) {
    return "compared with NCCL's behaviour, it is too early to tell the gain: " +
           (learner_.period() > 0 ? "the job has run " + counted(learner_.iteration(), "iteration")
                                  : std::string("no operations have repeated"));
  }
  std::string text = fmt::format("compared with NCCL's behaviour, the gain is {}, over {} pairs of blocks",
                                 to_string(*gain), blocks.pairs());
  if (const auto [ours, theirs] = blocks.interrupted(); ours + theirs > 0)
    text += fmt::format("; {} of Echelon's iterations and {} of NCCL's were far longer", ours, theirs);
  if (PathEvents::are_queue_pairs && PathEvents::opened > 0 && learner_.iteration_length() < Seconds{1})
    text +=
        ". With iterations this short, DCQCN has no time to recover from a change of paths, so that may be "
        "too high";
  return text;
}

void TrialLog::tell(const std::string& message) const {
  settings_.rank.value_or(0) == 0 ? log_warning(message) : log_info(message);
}

void TrialLog::conclude() const {
  if (learner_.period() > 0) {
    log_info(fmt::format("after {} of {}, the order is: {}", counted(learner_.iteration(), "iteration"),
                         to_string(learner_.iteration_length()), order()));
  }
  if (settings_.compares) tell(comparison());
}

}  // namespace echelon::plugin
