#include "sim/diagnose/diagnosis.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace echelon::sim {

std::string name_ranks(std::vector<int>& ranks) {
  constexpr std::size_t kMostRanges = 8;
  std::ranges::sort(ranks);
  ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
  std::vector<std::string> ranges;
  std::size_t next = 0;
  while (next < ranks.size() && ranges.size() < kMostRanges) {
    const int first = ranks[next++];
    while (next < ranks.size() && ranks[next] == ranks[next - 1] + 1) ++next;
    ranges.push_back(ranks[next - 1] == first ? std::to_string(first)
                                              : fmt::format("{}-{}", first, ranks[next - 1]));
  }
  return (ranks.size() == 1 ? "rank " : "ranks ") + join(ranges) +
         (next < ranks.size() ? fmt::format(" and {} more", ranks.size() - next) : "");
}

Diagnosis diagnose(const RecordedJob& job) {
  Diagnosis diagnosis{job.name, job.ranks.size(),      job.iteration,
                      {},       measure_lateness(job), measure_links(job)};
  std::vector<Fault> late = late_ranks(job, diagnosis.lateness);
  std::vector<Fault>& faults = diagnosis.faults = slow_links(diagnosis.links, late);
  // A rank whose sends queue for a slow link starts them late.
  std::erase_if(late, [&](const Fault& rank) {
    return std::ranges::any_of(faults, [&](const Fault& link) {
      return link.share > rank.share && (std::ranges::includes(link.ranks, rank.ranks) ||
                                         std::ranges::includes(link.victims, rank.ranks));
    });
  });
  std::ranges::move(late, std::back_inserter(faults));
  std::ranges::stable_sort(faults, std::greater(), &Fault::share);
  if (std::optional<Fault> hang = find_a_hang(job)) faults.insert(faults.begin(), std::move(*hang));
  return diagnosis;
}

}  // namespace echelon::sim
