#include "sim/engine/shared_gpus.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace echelon::sim {

std::vector<int> ranks_on_gpus(const Scenario& scenario) {
  std::vector<int> ranks(scenario.topology.gpu_count());
  for (const Job& job : scenario.jobs) {
    for (const GpuIndex gpu : job.placement) ++ranks[gpu];
  }
  return ranks;
}

std::optional<std::string> describe_shared_gpus(const Scenario& scenario) {
  constexpr std::size_t kMostNamed = 4;
  const std::vector<int> ranks = ranks_on_gpus(scenario);
  const auto is_shared = [](int count) { return count > 1; };
  const auto gpu = static_cast<GpuIndex>(std::ranges::find_if(ranks, is_shared) - ranks.begin());
  if (gpu == ranks.size()) return std::nullopt;
  std::vector<std::string> names;
  for (const Job& job : scenario.jobs) {
    for (std::size_t rank = 0; rank < job.placement.size() && names.size() < kMostNamed; ++rank) {
      if (job.placement[rank] == gpu)
        names.push_back(fmt::format("rank {} of job {}", rank, quote(job.name)));
    }
  }
  const Host& host = scenario.topology.host_of(gpu);
  const std::size_t others = std::ranges::count_if(ranks, is_shared) - 1;
  return fmt::format("{} share the GPU {}{}", join(names, " and "),
                     quote(fmt::format("{}/gpu{}", host.name, gpu - host.first_gpu)),
                     others > 0 ? ", and ranks share " + counted(others, "other GPU") + " too" : "");
}

}  // namespace echelon::sim
