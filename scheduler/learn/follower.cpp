#include "scheduler/learn/follower.h"

#include "scheduler/base/hash.h"

namespace echelon {

Sighting Sighting::of(CommunicatorId communicator, Operation operation, int peer, Bytes size,
                      bool is_marked) {
  const Signature shape = mix(mix(communicator, 2 * static_cast<int>(operation) + (is_marked ? 1 : 0)), peer);
  return {shape, mix(shape, size.count), communicator, is_marked};
}

void Follower::adopt(LearnedOrder order) {
  constexpr std::size_t kMostPending = 4;
  if (order.operation < first_trusted_) return;
  if (!pending_.empty() && pending_.back().pattern != order.pattern) pending_.clear();
  if (pending_.size() == kMostPending) pending_.pop_front();
  pending_.push_back(std::move(order));
}

Mode Follower::mode_of(const LapTask& task) const {
  using Kind = LapTask::Kind;
  const auto unless = [&](Ballot::Veto veto, Mode mode) {
    return ballot_.is_vetoed(task.round, veto) ? Mode::fair : mode;
  };
  switch (task.kind) {
    case Kind::trial:
      if (task.mode == Mode::fair) return Mode::fair;
      return task.mode == Mode::roles && !is_given_ ? unless(Ballot::kNoRoles, Mode::roles)
                                                    : unless(Ballot::kNoLearnedOrder, Mode::learned);
    case Kind::probe:
      return !is_given_ ? unless(Ballot::kNoOrder, Mode::learned) : Mode::fair;
    case Kind::search:
      return Mode::learned;
    case Kind::standing:
      return ballot_.outcome(task.round);
    case Kind::control:
      break;
  }
  return Mode::fair;
}

void Follower::begin_lap(std::uint64_t lap) {
  // In laps: more than any lead and nudge together.
  constexpr double kRoom = 4;
  task_ = task_of(lap);
  const bool has_voted = ballot_.has_voted(task_.round);
  if (has_voted) task_ = without_the_repeat(task_);
  if (task_.kind == LapTask::Kind::search &&
      (is_given_ || !has_voted || ballot_.is_vetoed(task_.round, Ballot::kNoSearch)))
    task_ = {task_.round};
  mode_ = order_->pattern->has_rivals && !order_->leads.empty() ? mode_of(task_) : Mode::fair;
  lap_end_ += kRoom * order_->length;
}

Follower::Advice Follower::advise(const Sighting& sighting, Role role) {
  const std::uint64_t index = count_++;
  const auto place_in = [&](const LearnedOrder& order) {
    const std::uint64_t period = order.pattern->signatures.size();
    return std::pair(order.lap + (index - order.operation) / period, (index - order.operation) % period);
  };
  while (!pending_.empty()) {
    const auto [lap, position] = place_in(pending_.front());
    if (position != 0 || lap < pending_.front().from_lap) break;
    order_ = std::move(pending_.front());
    pending_.pop_front();
  }
  // No trial has covered what is outside the pattern, such as an evaluation.
  if (!order_) return {};
  const auto [lap, position] = place_in(*order_);
  if (!order_->pattern->fits(position, sighting)) {
    std::erase_if(pending_, [&](const LearnedOrder& order) { return order.pattern == order_->pattern; });
    if (pending_.empty()) first_trusted_ = index;
    order_.reset();
    return {};
  }
  if (position == 0) begin_lap(lap);
  if (mode_ != Mode::learned) return {mode_, short_lap(lap)};
  const double patience = static_cast<double>(role) / static_cast<double>(Role::bulk);
  // Replicas draw the same number, so they try the same order.
  const double draw = 2 * uniform_from(mix(mix(lap, 1), position)) - 1;
  const double laps_later =
      task_.nudge * patience + task_.shake * draw / static_cast<double>(order_->leads.size());
  return {mode_, short_lap(lap), lap_end_, laps_later * order_->length - order_->leads[position]};
}

}  // namespace echelon
