#include "scheduler/learn/evidence.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/median.h"

namespace echelon {
namespace {

/// In iterations. A job may lose 1.5 of its first 30, and one more trial iteration can cost 0.7.
constexpr double kMostLoss = 0.7;
/// A search runs on for two iterations after it is vetoed, so it is only for jobs that have lost little.
constexpr double kMostLossToSearch = 0.15;
constexpr double kMostCredit = 1;

Votes::Veto veto_of(Mode mode) { return mode == Mode::roles ? Votes::kNoRoles : Votes::kNoLearnedOrder; }

Seconds mean_of(const std::vector<Seconds>& lengths) {
  return lengths.empty() ? Seconds{0}
                         : std::accumulate(lengths.begin(), lengths.end(), Seconds{0}) / lengths.size();
}

/// Student's test. The bar is high, as it is put to two orders in every trial.
bool is_faster(const std::vector<Seconds>& ordered, const std::vector<Seconds>& unordered) {
  constexpr double kStandardErrors = 3;
  if (ordered.size() < 2 || unordered.size() < 3) return false;
  double squares = 0;
  for (const std::vector<Seconds>* lengths : {&ordered, &unordered}) {
    for (const Seconds length : *lengths) squares += std::pow((length - mean_of(*lengths)).count(), 2);
  }
  const auto n = static_cast<double>(ordered.size());
  const auto m = static_cast<double>(unordered.size());
  const Seconds error{std::sqrt(squares / (n + m - 2) * (1 / n + 1 / m))};
  return mean_of(unordered) - mean_of(ordered) >
         std::max(kStandardErrors * error, Evidence::kLeastGain * mean_of(unordered));
}

}  // namespace

void Evidence::restart() {
  const Seconds loss = std::max(loss_, Seconds{0});
  begin(0);
  unordered_.clear();
  loss_ = loss;
}

void Evidence::begin(std::uint64_t iteration) {
  votes_.begin(round_ = round_of(iteration), iteration);
  trial_iterations_ = {};
  loss_ = {};
  slower_in_a_row_ = 0;
  has_tried_roles_ = false;
}

void Evidence::move_to(std::uint64_t iteration) {
  round_of(iteration) != round_ ? begin(iteration) : votes_.move_to(iteration);
}

void Evidence::add(std::uint64_t iteration, Mode mode, Seconds length) {
  constexpr std::size_t kLatest = 4;
  const IterationTask task =
      votes_.has_voted(round_) ? without_the_repeat(task_of(iteration)) : task_of(iteration);
  if (task.opens_a_trial) {
    trial_iterations_ = {};
    if (!unordered_.empty()) trial_iterations(Mode::fair).push_back(unordered_.back());
  }
  // In its first ordered iteration, a gate is still measuring the link.
  if (task.kind == IterationTask::Kind::trial && !task.opens_a_trial)
    trial_iterations(mode).push_back(length);
  if (mode == Mode::fair) {
    if (unordered_.size() == kLatest) unordered_.pop_front();
    unordered_.push_back(length);
  } else if (task.round == round_ && !unordered_.empty()) {
    weigh(task, mode, length);
  }
  if (!unordered_.empty() && loss_ > kMostLossToSearch * median_of(unordered_)) votes_.veto(Votes::kNoSearch);
  if (!unordered_.empty() && loss_ > kMostLoss * median_of(unordered_)) votes_.veto(Votes::kNoOrder);
  if (task.ends_a_trial) vote(task.is_a_repeat || task.round > 0);
}

void Evidence::weigh(const IterationTask& task, Mode mode, Seconds length) {
  constexpr double kClearlySlower = 1.02;
  constexpr double kSlower = 1.005;
  constexpr int kSlowerToGoBack = 5;
  const Seconds usual = median_of(unordered_);
  loss_ = std::max(loss_ + length - usual, -kMostCredit * usual);

  has_tried_roles_ = has_tried_roles_ || task.opens_a_trial;
  // The two come back to back, so after a loss only one may be untried.
  if (task.kind == IterationTask::Kind::probe && !has_tried_roles_ && loss_ > kMostLossToSearch * usual)
    votes_.veto(Votes::kNoLearnedOrder);

  if (task.kind == IterationTask::Kind::standing) {
    slower_in_a_row_ = length > kSlower * usual ? slower_in_a_row_ + 1 : 0;
    if (slower_in_a_row_ >= kSlowerToGoBack) votes_.veto(Votes::kNoOrder);
  } else if (task.kind == IterationTask::Kind::trial &&
             length > kClearlySlower * std::ranges::max(unordered_)) {
    votes_.veto(veto_of(mode));
  }
}

void Evidence::vote(bool is_the_last_chance) {
  constexpr double kRolesMargin = 1.002;
  if (trial_iterations(Mode::learned).size() < 2 && trial_iterations(Mode::roles).size() < 2 &&
      !is_the_last_chance)
    return;
  // A slow iteration, such as one with a checkpoint, must not pass for what no order costs.
  std::vector<Seconds>& unordered = trial_iterations(Mode::fair);
  if (!unordered.empty()) unordered.erase(std::ranges::max_element(unordered));
  std::ranges::transform(trial_iterations_, scores_.begin(), mean_of);
  for (const Mode mode : {Mode::learned, Mode::roles}) {
    if (!is_faster(trial_iterations(mode), unordered)) votes_.veto(veto_of(mode));
  }
  const auto [learned, roles, fair] = scores_;
  if (kRolesMargin * roles < learned) votes_.veto(Votes::kRolesAreFaster);
  votes_.close();
}

}  // namespace echelon
