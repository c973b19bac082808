#include "workload/trace/alignment.h"

#include <algorithm>
#include <cmath>

namespace echelon {
namespace {

constexpr int kFurthestShift = 16;
constexpr std::size_t kMostCompared = 256;
/// A shift must make the ends agree this much better than none does.
constexpr double kClearlyBetter = 4;

/// How far apart two ranks' calls end, if the second's are taken `shift` places later.
struct Fit {
  double offset;  // The median, which a wrong clock would explain.
  double scatter;
};

std::optional<Fit> fit_of(const RecordedCalls& one, const RecordedCalls& other, int shift) {
  std::vector<double> gaps;
  for (std::size_t at = std::max(-shift, 0);
       at < one.calls.size() && at + shift < other.calls.size() && gaps.size() < kMostCompared; ++at) {
    const Call& mine = *one.calls[at];
    const Call& theirs = *other.calls[at + shift];
    if (!agree(mine, theirs)) return std::nullopt;
    gaps.push_back((other.origin - one.origin) + (theirs.recorded_end - mine.recorded_end));
  }
  const std::size_t half = std::min({one.calls.size(), other.calls.size(), kMostCompared}) / 2;
  if (gaps.size() < (shift == 0 ? 1 : std::max<std::size_t>(half, 2))) return std::nullopt;
  std::sort(gaps.begin(), gaps.end());
  Fit fit{gaps[gaps.size() / 2], 0};
  for (const double gap : gaps) fit.scatter += std::abs(gap - fit.offset) / static_cast<double>(gaps.size());
  return fit;
}

int shift_between(const RecordedCalls& one, const RecordedCalls& other) {
  const std::optional<Fit> unshifted = fit_of(one, other, 0);
  const auto distance = [](const Fit& fit) { return std::abs(fit.offset) + fit.scatter; };
  double least = unshifted ? distance(*unshifted) / kClearlyBetter : INFINITY;
  int best = 0;
  for (int shift = -kFurthestShift; shift <= kFurthestShift; ++shift) {
    const std::optional<Fit> fit = fit_of(one, other, shift);
    if (!fit || distance(*fit) >= least) continue;
    least = distance(*fit);
    best = shift;
  }
  return best;
}

}  // namespace

bool agree(const Call& one, const Call& other) {
  return one.kind == other.kind &&
         (one.kind != CallKind::allreduce || !one.size || !other.size || one.size == other.size);
}

std::vector<std::size_t> calls_before_the_others(std::span<const RecordedCalls> ranks) {
  std::vector<int> shifts = {0};
  for (const RecordedCalls& other : ranks.subspan(1)) shifts.push_back(shift_between(ranks[0], other));
  const int least = *std::min_element(shifts.begin(), shifts.end());
  std::vector<std::size_t> counts(ranks.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank)
    counts[rank] = std::min<std::size_t>(shifts[rank] - least, ranks[rank].calls.size());
  return counts;
}

}  // namespace echelon
