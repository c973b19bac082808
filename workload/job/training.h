#pragma once

#include <optional>
#include <vector>

#include "workload/job/pipeline_schedule.h"
#include "workload/job/task.h"

namespace echelon {

/// TorchBraid's layer-parallel solver, in place of a pipeline schedule (Cyr et al., TOMS 51(3)).
struct Multigrid {
  int levels = 2;
  int coarsening = 2;
  bool fine_fcf = false;  ///< FCF relaxation instead of F, on the finest level and on the others.
  bool coarse_fcf = false;
  int forward_iterations = 2;
  int backward_iterations = 1;
  bool skip_first_descent = false;
};

enum class Recompute { none, selective, full };

/// A job as its owner describes it. Times and sizes are those of one rank, and of one micro-batch
/// where that applies. Rank = (stage x replicas + replica) x shards + shard, as in Megatron-LM.
/// Parameter servers come after the workers, in the same order.
struct Training {
  PipelineSchedule pipeline;
  std::optional<Multigrid> multigrid;
  int replicas = 1;
  int shards = 1;         ///< Tensor-parallel ranks: the graph's lanes.
  int expert_shards = 1;  ///< Neighbouring replicas that divide the experts among them.
  int servers = 0;        ///< For each stage and shard. Without any, replicas reduce among themselves.
  /// 0: all-reduce in the last backward pass. 1: reduce-scatter there, and all-gather the parameters
  /// after the optimizer. 2: as 1, but reduce-scatter in every backward pass. 3 (FSDP): as 2, but
  /// gather each layer's parameters, one layer ahead, in every pass.
  int zero = 0;
  bool sequence_parallel = false;
  bool shards_share_a_host = true;
  Recompute recompute = Recompute::none;
  int layers = 1;                 ///< Of the whole model.
  std::vector<int> dense_layers;  ///< Those with no all-to-alls, ascending.
  std::vector<int> split;  ///< Each stage's layers, if they differ. Times and gradients are a mean stage's.

  Seconds forward{0};
  Seconds backward{0};
  Seconds head_forward{0};  ///< These two are added to the model's last chunk.
  Seconds head_backward{0};
  Seconds optimizer{0};
  double attention_share = 1.0 / 3;  ///< Of a layer's time.
  Bytes activation;                  ///< Sent to the next stage.
  Bytes tensor_exchange;             ///< Reduced among the shards, twice a layer and pass. 0: left out.
  double exposed_in_a_host = 1;      ///< The share of that which computation does not hide.
  Bytes expert_exchange;             ///< Each of a layer's two all-to-alls.
  Bytes gradients;                   ///< Without the experts' under expert parallelism.
  Bytes expert_gradients;
  Bytes bucket;  ///< 0: all of a chunk's gradients in one bucket.

  int stages() const { return pipeline.stages; }
  int rank_of(int stage, int replica) const { return (stage * replicas + replica) * shards; }
  int rank_count() const { return stages() * (replicas + servers) * shards; }
  /// Whether every layer has traffic on the network, so that passes are laid out layer by layer.
  bool has_layer_traffic() const;
  /// A stage's layers, over a mean stage's.
  double weight_of(int stage) const { return split.empty() ? 1 : 1.0 * split[stage] * stages() / layers; }
  int layers_in_a_chunk(double weight = 1) const;
  /// At least as many as training_tasks() makes; a double, so that absurd jobs cannot overflow it.
  double task_bound() const;
};

std::vector<Task> training_tasks(const Training& job);

}  // namespace echelon
