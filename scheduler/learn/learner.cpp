#include "scheduler/learn/learner.h"

#include <algorithm>
#include <utility>

namespace echelon {
namespace {

constexpr std::size_t kRemembered = 3 * Learner::kLongestPeriod;
/// A new pattern must outlast the old one's longest run, or this many of its iterations.
constexpr std::size_t kIterationsToDisplace = 4;
/// A pattern that has run so long is the iteration, and what interrupts it is no part of a longer one.
constexpr std::size_t kSettledIterations = 64;
/// The cursor may be in the iteration after the next by the time that an iteration's end is known.
constexpr std::uint64_t kIterationsAhead = 2;
/// An iteration starts with the first sign of any of these. The very first may be a receive that ends late.
constexpr std::size_t kOpeningOperations = 16;

/// Short patterns turn up by chance.
bool is_convincing(Repetition found) { return found.run >= found.period + 10; }

}  // namespace

std::optional<CursorUpdate> Learner::observe(const Observation& observation) {
  if (history_.size() == kRemembered) history_.pop_front();
  history_.push_back(observation);
  ++count_;
  const bool has_news = pattern_ && follow(observation);
  const bool is_new = (!is_lost_ && lengthen_like_a_peer(observation)) ||
                      ((is_lost_ || !pattern_->has_sizes) && count_ >= next_look_ && look_for_a_pattern());
  if (!has_news && !is_new) return std::nullopt;
  return CursorUpdate{pattern_, count_ - position_, iteration_, from_iteration_, tail_estimator_.plan()};
}

bool Learner::follow(const Observation& observation) {
  if (!is_lost_ && !pattern_->fits(position_, observation.signature)) {
    is_lost_ = true;
    unsettled_since_ = next_look_ = count_;
    position_ = run_ = 0;
    timings_.clear();
    unfinished_.clear();
    return false;
  }
  if (is_lost_) {
    if (!has_just_seen_an_iteration()) return false;
    is_lost_ = false;
    from_iteration_ = iteration_;
    peers_iterations_.clear();
    if (longest_run_ >= kSettledIterations * period()) history_.clear();
    return true;
  }
  longest_run_ = std::max(longest_run_, ++run_);
  if (position_ == 0) handling_ = observation.handling;
  timings_.push_back(observation.timing);
  const bool start_is_known = timings_.size() == period() || (timings_.size() >= kOpeningOperations &&
                                                              observation.timing.end < Timing::kNever);
  const bool ends_an_iteration = !unfinished_.empty() && start_is_known;
  if (ends_an_iteration) finish_iteration();
  if (++position_ == period()) {
    position_ = 0;
    ++iteration_;
    unfinished_ = std::exchange(timings_, {});
    unfinished_handling_ = handling_;
  }
  return ends_an_iteration;
}

bool Learner::has_just_seen_an_iteration() const {
  if (history_.size() < period()) return false;
  for (std::size_t back = 1; back <= period(); ++back) {
    if (!pattern_->fits(period() - back, history_[history_.size() - back].signature)) return false;
  }
  return true;
}

void Learner::finish_iteration() {
  from_iteration_ = iteration_ + kIterationsAhead;
  if (const std::optional<Seconds> length =
          tail_estimator_.add(std::exchange(unfinished_, {}), start_of(timings_)))
    judge(iteration_ - 1, unfinished_handling_, *length);
}

void Learner::judge(std::uint64_t iteration, Handling handling, Seconds length) {
  evidence_.move_to(iteration);
  if (handling.is_compared) comparison_.add(iteration, length);
  if (iteration == 0) return;  // It makes the connections.
  // A comparison switches the paths itself.
  if (!handling.is_compared && comparison_.pairs() == 0) path_check_.add(length);
  // The order in force is not to blame for what a bar on paths costs.
  if (path_check_.is_unsettled() && task_of(iteration).kind == IterationTask::Kind::standing) return;
  if (pattern_->has_rivals && handling.mode != Mode::planned && !handling.is_baseline)
    evidence_.add(iteration, handling.mode, length);
}

bool Learner::look_for_a_pattern() {
  constexpr std::uint64_t kLongestPause = 1024;
  next_look_ = count_ + std::min(1 + (count_ - unsettled_since_) / 16, kLongestPause);
  std::vector<Signature> signatures(history_.size());
  const auto find = [&](Signature OperationSignature::*which) {
    std::transform(history_.begin(), history_.end(), signatures.begin(),
                   [&](const Observation& seen) { return seen.signature.*which; });
    return find_repetition(signatures, kLongestPeriod);
  };
  const Repetition with_sizes = find(&OperationSignature::whole);
  const RepeatedIterations found = choose_iterations(
      is_convincing(with_sizes) ? with_sizes : Repetition{}, find(&OperationSignature::shape),
      [&](std::size_t index) { return history_[index].signature.is_marked; });
  const bool displaces = is_lost_
                             ? found.repetition.run > std::min(longest_run_, kIterationsToDisplace * period())
                             : found.has_sizes;
  if (!is_convincing(found.repetition) || !displaces) return false;
  adopt(found.first, found.repetition.period, found.has_sizes);
  return true;
}

/// One rank's operations may repeat several times in an iteration, and its peers' do not.
bool Learner::lengthen_like_a_peer(const Observation& observation) {
  if (!observation.peers_iteration) {
    peers_iterations_.erase(observation.signature.shape);
    return false;
  }
  const auto [seen, is_new] = peers_iterations_.try_emplace(observation.signature.shape);
  auto& [theirs, ours] = seen->second;
  const std::uint8_t before = std::exchange(theirs, *observation.peers_iteration);
  if (theirs == before) return false;
  // A peer that had no pattern takes one up at the start of an iteration.
  const bool opens_an_iteration =
      !is_new && theirs != 0 && (before == 0 || theirs == short_iteration(before));
  const std::optional<std::uint64_t> began =
      std::exchange(ours, opens_an_iteration ? std::optional(iteration_) : std::nullopt);
  const std::size_t longer = began && ours ? (*ours - *began) * period() : 0;
  if (longer <= period() || longer > kLongestPeriod || run_ > history_.size()) return false;
  adopt(history_.size() - run_, longer, pattern_->has_sizes);
  return true;
}

void Learner::adopt(std::size_t opening, std::size_t period, bool has_sizes) {
  auto first = history_.begin() + static_cast<std::ptrdiff_t>(opening);
  const auto last = first + static_cast<std::ptrdiff_t>(period);
  IterationPattern pattern{{}, has_sizes};
  pattern.signatures.reserve(period);
  for (auto seen = first; seen != last; ++seen)
    pattern.signatures.push_back(has_sizes ? seen->signature.whole : seen->signature.shape);
  pattern.has_rivals = std::any_of(first, last, [&](const Observation& seen) {
    return seen.signature.communicator != first->signature.communicator;
  });
  pattern_ = std::make_shared<IterationPattern>(std::move(pattern));
  is_lost_ = false;
  position_ = run_ = longest_run_ = iteration_ = 0;
  timings_.clear();
  unfinished_.clear();
  tail_estimator_ = {};
  evidence_.restart();
  path_check_.restart(has_sizes);
  comparison_ = {};
  peers_iterations_.clear();
  for (; first != history_.end(); ++first) follow(*first);
  from_iteration_ = iteration_;
}

}  // namespace echelon
