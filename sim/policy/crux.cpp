#include "sim/policy/crux.h"

#include <algorithm>
#include <numeric>

#include "base/hash.h"

namespace echelon {
namespace {

constexpr int kSampledOrders = 10;

/// An order in which every job comes before its lower neighbours.
std::vector<int> sample_order(const std::vector<CruxJob>& jobs, const std::vector<int>& place, int sample) {
  std::vector<int> waits(jobs.size());
  std::vector<int> free;
  for (int job = 0; job < std::ssize(jobs); ++job) {
    for (const int other : jobs[job].neighbours) waits[job] += place[other] < place[job] ? 1 : 0;
    if (waits[job] == 0) free.push_back(job);
  }
  std::vector<int> order;
  while (!free.empty()) {
    std::swap(free[mix(sample, order.size()) % free.size()], free.back());
    const int job = order.emplace_back(free.back());
    free.pop_back();
    for (const int other : jobs[job].neighbours) {
      if (place[other] > place[job] && --waits[other] == 0) free.push_back(other);
    }
  }
  return order;
}

struct Cut {
  double lost = 0;  // The weight of the edges that stay inside a level.
  std::vector<int> levels;
};

Cut best_cut(const std::vector<CruxJob>& jobs, const std::vector<int>& order, int levels) {
  const int count = static_cast<int>(order.size());
  std::vector<int> position(count);
  for (int i = 0; i < count; ++i) position[order[i]] = i;
  // For the first `end` jobs in `level` + 1 runs: the least loss, and where the last run begins.
  std::vector best(count + 1, std::vector<std::pair<double, int>>(levels));
  for (int end = 1; end <= count; ++end) {
    double inside = 0;
    for (int begin = end - 1; begin >= 0; --begin) {
      const CruxJob& job = jobs[order[begin]];
      for (const int other : job.neighbours)
        inside += position[other] > begin && position[other] < end ? job.intensity : 0;
      for (int level = 1; level < levels; ++level) {
        const double lost = best[begin][level - 1].first + inside;
        if (begin == end - 1 || lost <= best[end][level].first) best[end][level] = {lost, begin};
      }
    }
    best[end][0] = {inside, 0};
  }
  Cut cut{best[count][levels - 1].first, std::vector<int>(count)};
  for (int end = count, level = levels - 1; end > 0; end = best[end][level--].second) {
    for (int i = best[end][level].second; i < end; ++i) cut.levels[order[i]] = level;
  }
  return cut;
}

}  // namespace

std::vector<int> crux_levels(const std::vector<CruxJob>& jobs, int levels) {
  std::vector<int> by_priority(jobs.size());
  std::iota(by_priority.begin(), by_priority.end(), 0);
  std::stable_sort(by_priority.begin(), by_priority.end(), [&](int a, int b) {
    return jobs[a].correction * jobs[a].intensity > jobs[b].correction * jobs[b].intensity;
  });
  std::vector<int> place(jobs.size());
  for (int i = 0; i < std::ssize(jobs); ++i) place[by_priority[i]] = i;
  if (std::ssize(jobs) <= levels) return place;

  Cut best = best_cut(jobs, by_priority, levels);
  for (int sample = 1; sample < kSampledOrders; ++sample) {
    Cut cut = best_cut(jobs, sample_order(jobs, place, sample), levels);
    if (cut.lost < best.lost) best = std::move(cut);
  }
  return best.levels;
}

}  // namespace echelon
