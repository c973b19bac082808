#include "scheduler/learn/path_evidence.h"

#include <numeric>
#include <utility>

#include "base/median.h"

namespace echelon {
namespace {

/// Where a job's layers are alike, what repeats is a layer, and every so many hold the rest of an iteration.
/// So lengths are taken in fours, and both their mean and their median must be worse.
constexpr std::size_t kInAGroup = 4;
/// New queue pairs unsettle DCQCN for about this long, even where they then gain.
constexpr Seconds kShortestWindow{0.2};

Seconds sum_of(const std::vector<Seconds>& lengths) { return std::reduce(lengths.begin(), lengths.end()); }

}  // namespace

PathEvidence::Summary PathEvidence::Summary::of(const std::vector<Seconds>& lengths) {
  return {sum_of(lengths) / lengths.size(), median_of(lengths)};
}

void PathEvidence::restart() {
  baseline_ = {};
  window_.clear();
  slower_in_a_row_ = 0;
  vetoed_at_ = since_the_veto_ = {};
}

void PathEvidence::renew_the_veto() {
  if (since_the_veto_ < vetoed_at_) return votes_.veto(Votes::kNoPaths);
  vetoed_at_ = {};
}

void PathEvidence::add(std::uint64_t iteration, bool had_one_path, Seconds length) {
  if (std::exchange(has_one_path_, had_one_path) != had_one_path) window_.clear();
  window_.push_back(length);
  if (had_one_path && iteration < kFirstOutcome && !votes_.bars_paths()) {
    if (window_.size() == kInAGroup - 1 || window_.size() % kInAGroup == 0) baseline_ = Summary::of(window_);
    return;
  }
  if (window_.size() % kInAGroup != 0 || sum_of(window_) < kShortestWindow) return;
  // By the second round the job itself may have changed.
  if (!had_one_path && baseline_.mean > Seconds{0} && round_of(iteration) == 0) judge_a_window();
  if (had_one_path) since_the_veto_ = Summary::of(window_).mean;
  window_.clear();
}

void PathEvidence::judge_a_window() {
  constexpr double kSlower = 1.02;
  constexpr int kSlowerToVeto = 2;
  const Summary window = Summary::of(window_);
  const bool is_slower = window.mean > kSlower * baseline_.mean && window.median > kSlower * baseline_.median;
  slower_in_a_row_ = is_slower ? slower_in_a_row_ + 1 : 0;
  if (slower_in_a_row_ < kSlowerToVeto) return;
  vetoed_at_ = window.mean;
  votes_.veto(Votes::kNoPaths);
}

}  // namespace echelon
