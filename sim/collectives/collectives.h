#pragma once

#include <span>

#include "scheduler/operation/transfer_kind.h"
#include "sim/collectives/traffic_builder.h"

namespace echelon::sim {

/// Adds the flows by which NCCL carries one operation among `gpus`, to the pattern being built.
///
/// A ring visits each host once, over NVLink inside it. It has a flow for each NIC that every one of its
/// hosts can give it, and the k-th goes from the k-th of those NICs to the k-th, which keeps it on a rail.
/// Every hop moves at one pace. A broadcast or a reduce is such a ring without its last hop. In an
/// all-to-all, every pair moves at one pace.
void add_operation(TrafficBuilder& builder, TransferKind kind, std::span<const GpuIndex> gpus);

/// `splits` are as in Transfer.
void add_uneven_alltoall(TrafficBuilder& builder, std::span<const GpuIndex> gpus,
                         std::span<const float> splits);

/// An all-reduce by two binary trees over the hosts, each with half of the data. Inside a host it goes along
/// a chain, or with `nvls` through the switch. It has the flows of a ring, up to twice its load and far fewer
/// steps.
void add_tree_allreduce(TrafficBuilder& builder, std::span<const GpuIndex> gpus, bool nvls = false);
bool can_use_nvls(const Topology& topology, std::span<const GpuIndex> gpus);

}  // namespace echelon::sim
