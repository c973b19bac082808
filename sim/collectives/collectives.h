#pragma once

#include <span>

#include "scheduler/operation/transfer_kind.h"
#include "sim/collectives/traffic_builder.h"

namespace echelon::sim {

/// Adds the flows by which NCCL carries one operation among `gpus`, to the pattern being built.
///
/// A ring visits each host once, over NVLink inside it. It has a channel for each NIC that every one
/// of its hosts can give it, and channel k goes from the k-th of those to the k-th, which keeps it on a
/// rail. Every hop moves at one pace. A broadcast or a reduce is such a ring without its last hop. An
/// all-to-all is a flow for each ordered pair.
void add_operation(TrafficBuilder& builder, TransferKind kind, std::span<const GpuIndex> gpus);

/// `splits` are as in Transfer. A pair that exchanges nothing has no flow.
void add_uneven_alltoall(TrafficBuilder& builder, std::span<const GpuIndex> gpus,
                         std::span<const float> splits);

/// An all-reduce by two binary trees over the hosts, each with half of the data, and a chain in each host.
/// It has the channels of a ring, up to twice its load and far fewer steps.
void add_tree_allreduce(TrafficBuilder& builder, std::span<const GpuIndex> gpus);

}  // namespace echelon::sim
