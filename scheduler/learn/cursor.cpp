#include "scheduler/learn/cursor.h"

#include "base/hash.h"

namespace echelon {

OperationSignature OperationSignature::of(CommunicatorId communicator, Operation operation, int peer,
                                          Bytes size, bool is_marked) {
  const Signature shape = mix(mix(communicator, 2 * static_cast<int>(operation) + (is_marked ? 1 : 0)), peer);
  return {shape, mix(shape, size.count), communicator, is_marked};
}

void Cursor::adopt(CursorUpdate update) {
  constexpr std::size_t kMostPending = 4;
  if (update.operation < first_trusted_) return;
  if (!pending_.empty() && pending_.back().pattern != update.pattern) pending_.clear();
  if (pending_.size() == kMostPending) pending_.pop_front();
  pending_.push_back(std::move(update));
}

Mode Cursor::mode_of(const IterationTask& task) const {
  using Kind = IterationTask::Kind;
  const auto unless = [&](Votes::Veto veto, Mode mode) {
    return votes_.is_vetoed(task.round, veto) ? Mode::fair : mode;
  };
  switch (task.kind) {
    case Kind::trial:
      if (task.mode == Mode::fair) return Mode::fair;
      return task.mode == Mode::roles && !is_given_ ? unless(Votes::kNoRoles, Mode::roles)
                                                    : unless(Votes::kNoLearnedOrder, Mode::learned);
    case Kind::probe:
      return !is_given_ ? unless(Votes::kNoOrder, Mode::learned) : Mode::fair;
    case Kind::search:
      return Mode::learned;
    case Kind::standing:
      return votes_.outcome(task.round);
    case Kind::control:
      break;
  }
  return Mode::fair;
}

void Cursor::begin_iteration(std::uint64_t iteration) {
  // In iterations: more than any slack and bias together.
  constexpr double kRoom = 4;
  task_ = task_of(iteration);
  const bool has_voted = votes_.has_voted(task_.round);
  if (has_voted) task_ = without_the_repeat(task_);
  if (task_.kind == IterationTask::Kind::search &&
      (is_given_ || !has_voted || votes_.is_vetoed(task_.round, Votes::kNoSearch)))
    task_ = {task_.round};
  const bool has_rivals = current_->pattern->has_rivals;
  const bool has_a_candidate = has_rivals && !(votes_.is_vetoed(task_.round, Votes::kNoLearnedOrder) &&
                                               votes_.is_vetoed(task_.round, Votes::kNoRoles));
  const bool is_in_a_trial =
      (task_.kind == IterationTask::Kind::trial || task_.kind == IterationTask::Kind::probe) &&
      (has_a_candidate || !task_.is_a_repeat);
  const std::optional<ComparedIteration> compared =
      compares_ && !is_in_a_trial ? compared_in(iteration) : std::nullopt;
  const bool is_baseline = compared && compared->is_baseline;
  const bool may_order = has_rivals && !is_baseline && !current_->plan.transfers.empty();
  handling_ = {may_order ? mode_of(task_) : Mode::fair, is_baseline, compared.has_value(),
               compared && compared->pair % 2 == 1};
  offset_ += kRoom * current_->plan.iteration;
}

Cursor::Advice Cursor::advise(const OperationSignature& signature, Role role) {
  const std::uint64_t index = count_++;
  const auto place_in = [&](const CursorUpdate& update) {
    const std::uint64_t period = update.pattern->signatures.size();
    return std::pair(update.iteration + (index - update.operation) / period,
                     (index - update.operation) % period);
  };
  while (!pending_.empty()) {
    const auto [iteration, position] = place_in(pending_.front());
    if (position != 0 || iteration < pending_.front().from_iteration) break;
    current_ = std::move(pending_.front());
    pending_.pop_front();
  }
  // No trial has covered what is outside the pattern, such as an evaluation.
  if (!current_) return {};
  const auto [iteration, position] = place_in(*current_);
  if (!current_->pattern->fits(position, signature)) {
    std::erase_if(pending_, [&](const CursorUpdate& update) { return update.pattern == current_->pattern; });
    if (pending_.empty()) first_trusted_ = index;
    current_.reset();
    return {};
  }
  if (position == 0) begin_iteration(iteration);
  if (handling_.mode != Mode::learned) return {handling_, short_iteration(iteration)};
  const double tolerance = static_cast<double>(role) / static_cast<double>(Role::bulk);
  // Replicas draw the same number, so they try the same order.
  const double draw = 2 * uniform_from(mix(mix(iteration, 1), position)) - 1;
  const JobPlan& plan = current_->plan;
  const double iterations_later =
      task_.bias * tolerance + task_.noise * draw / static_cast<double>(plan.transfers.size());
  return {handling_, short_iteration(iteration), offset_,
          plan.deadline(plan.transfers[position]) + iterations_later * plan.iteration};
}

}  // namespace echelon
