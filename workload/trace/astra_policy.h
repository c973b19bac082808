#pragma once

#include "workload/trace/aicb_file.h"
#include "workload/trace/notes.h"
#include "workload/trace/trace.h"

namespace echelon {

/// ASTRA-sim's policies give a collective all ranks, the network's first dimension, the other dimensions, or
/// none. Those lie as the groups `data`, `experts`, `expert_replicas` and `tensor` do in a job with no tensor
/// shards, so each phase is given one of them. An all-gather's size, which is one rank's input there, becomes
/// the whole buffer.
void assign_astra_groups(AicbWorkload& workload, int ranks, const TraceOptions& options, Notes& notes);

}  // namespace echelon
