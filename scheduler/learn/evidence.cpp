#include "scheduler/learn/evidence.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace echelon {
namespace {

/// In laps. A job may lose 1.5 of its first 30, and one more trial lap can cost 0.7.
constexpr double kMostLoss = 0.7;
/// A search runs on for two laps after it is vetoed, so it is only for jobs that have lost little.
constexpr double kMostLossToSearch = 0.15;
constexpr double kMostCredit = 1;

Ballot::Veto veto_of(Mode mode) { return mode == Mode::roles ? Ballot::kNoRoles : Ballot::kNoLearnedOrder; }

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

void Evidence::begin(std::uint64_t lap) {
  ballot_.begin(round_ = round_of(lap), lap);
  trial_laps_ = {};
  loss_ = {};
  slower_in_a_row_ = 0;
  has_tried_roles_ = false;
}

Seconds Evidence::usual_length() const {
  std::vector<Seconds> sorted(unordered_.begin(), unordered_.end());
  std::ranges::sort(sorted);
  return sorted[(sorted.size() - 1) / 2];
}

void Evidence::add(std::uint64_t lap, Mode mode, Seconds length, bool has_rivals) {
  constexpr std::size_t kLatest = 4;
  round_of(lap) != round_ ? begin(lap) : ballot_.move_to(lap);
  // The first lap makes the connections.
  if (!has_rivals || lap == 0) return;
  const LapTask task = ballot_.has_voted(round_) ? without_the_repeat(task_of(lap)) : task_of(lap);
  if (task.opens_a_trial) {
    trial_laps_ = {};
    if (!unordered_.empty()) trial_laps(Mode::fair).push_back(unordered_.back());
  }
  // In its first ordered lap, a gate is still measuring the link.
  if (task.kind == LapTask::Kind::trial && !task.opens_a_trial) trial_laps(mode).push_back(length);
  if (mode == Mode::fair) {
    if (unordered_.size() == kLatest) unordered_.pop_front();
    unordered_.push_back(length);
  } else if (task.round == round_ && !unordered_.empty()) {
    weigh(task, mode, length);
  }
  if (!unordered_.empty() && loss_ > kMostLossToSearch * usual_length()) ballot_.veto(Ballot::kNoSearch);
  if (!unordered_.empty() && loss_ > kMostLoss * usual_length()) ballot_.veto(Ballot::kNoOrder);
  if (task.ends_a_trial) vote(task.is_a_repeat || task.round > 0);
}

void Evidence::weigh(const LapTask& task, Mode mode, Seconds length) {
  constexpr double kClearlySlower = 1.02;
  constexpr double kSlower = 1.005;
  constexpr int kSlowerToGoBack = 5;
  const Seconds usual = usual_length();
  loss_ = std::max(loss_ + length - usual, -kMostCredit * usual);

  has_tried_roles_ = has_tried_roles_ || task.opens_a_trial;
  // The two come back to back, so after a loss only one may be untried.
  if (task.kind == LapTask::Kind::probe && !has_tried_roles_ && loss_ > kMostLossToSearch * usual)
    ballot_.veto(Ballot::kNoLearnedOrder);

  if (task.kind == LapTask::Kind::standing) {
    slower_in_a_row_ = length > kSlower * usual ? slower_in_a_row_ + 1 : 0;
    if (slower_in_a_row_ >= kSlowerToGoBack) ballot_.veto(Ballot::kNoOrder);
  } else if (task.kind == LapTask::Kind::trial && length > kClearlySlower * std::ranges::max(unordered_)) {
    ballot_.veto(veto_of(mode));
  }
}

void Evidence::vote(bool is_the_last_chance) {
  constexpr double kRolesMargin = 1.002;
  if (trial_laps(Mode::learned).size() < 2 && trial_laps(Mode::roles).size() < 2 && !is_the_last_chance)
    return;
  // A slow lap, such as one with a checkpoint, must not pass for what no order costs.
  std::vector<Seconds>& unordered = trial_laps(Mode::fair);
  if (!unordered.empty()) unordered.erase(std::ranges::max_element(unordered));
  std::ranges::transform(trial_laps_, scores_.begin(), mean_of);
  for (const Mode mode : {Mode::learned, Mode::roles}) {
    if (!is_faster(trial_laps(mode), unordered)) ballot_.veto(veto_of(mode));
  }
  const auto [learned, roles, fair] = scores_;
  if (kRolesMargin * roles < learned) ballot_.veto(Ballot::kRolesAreFaster);
  ballot_.close();
}

}  // namespace echelon
