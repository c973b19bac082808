#pragma once

#include <vector>

#include "scheduler/job/task.h"

namespace echelon {

enum class PipelineSchedule { gpipe, one_forward_one_backward };

/// A pipeline x data-parallel job. Times and sizes are those of one rank, and of one micro-batch
/// where that applies. Rank = (stage x replicas + replica) x shards + shard, as in Megatron-LM.
struct Pipeline {
  int stages = 1;
  int replicas = 1;
  int shards = 1;  ///< Tensor-parallel ranks. Their own traffic is taken to stay inside a host.
  int micro_batches = 1;
  PipelineSchedule schedule = PipelineSchedule::one_forward_one_backward;
  /// 0: all-reduce in the last backward pass. 1: reduce-scatter there, and all-gather the parameters
  /// after the optimizer. 2: as 1, but reduce-scatter in every backward pass.
  int zero = 0;
  Seconds forward{0};
  Seconds backward{0};
  Seconds optimizer{0};
  Bytes activation;
  Bytes gradients;
  Bytes bucket;  ///< 0: all gradients in one bucket.

  int rank_count() const { return stages * replicas * shards; }
  /// At least as many as pipeline_tasks() makes; a double, so that absurd jobs cannot overflow it.
  double task_bound() const;
};

std::vector<Task> pipeline_tasks(const Pipeline& pipeline);

}  // namespace echelon
