#pragma once

#include "sim/calibrate/nccl_log.h"
#include "workload/topology/topology.h"

namespace echelon::sim {

/// The GPU of each of a log's ranks, group by group. Hosts are matched by name if the topology has them all,
/// and otherwise in their order.
///
/// If the log does not list every rank, they are spread over `hosts`, or else over the only number of hosts
/// that can explain the log's speed; the log gets a note on that. A generated topology that may grow is grown
/// to hold them, which moves no GPU's index. Throws InputError, and then leaves the topology as it was.
std::vector<GpuIndex> place_ranks(NcclLog& log, std::optional<int> hosts, Topology& topology);

}  // namespace echelon::sim
