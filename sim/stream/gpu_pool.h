#pragma once

#include <optional>
#include <vector>

#include "workload/topology/topology.h"

namespace echelon::sim {

/// Hands out a cluster's free GPUs, as a batch scheduler with best-fit placement would. A job that fits in a
/// host gets the fullest one with room. A larger job gets whole hosts: the shortest run of neighbours that is
/// enough, or else the first that are free.
class GpuPool {
 public:
  explicit GpuPool(const Topology& topology);

  /// Absent if the job has to wait.
  std::optional<std::vector<GpuIndex>> choose(int ranks) const;
  void set_free(const std::vector<GpuIndex>& gpus, bool is_free);

 private:
  std::vector<GpuIndex> first_free(const std::vector<std::size_t>& hosts, int ranks) const;

  const Topology& topology_;
  std::vector<bool> is_free_;
  std::vector<int> free_in_host_;
};

}  // namespace echelon::sim
