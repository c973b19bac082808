#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "workload/job/pipeline_schedule.h"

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

/// The ways in which ranks differ, beside their tensor shards.
enum class RankAxis { context, data, pipeline };
inline const std::vector<std::string> kRankAxisNames = {"cp", "dp", "pp"};

/// The traffic that a framework runs beside its computation. For the experts', see PipelineSchedule.
struct Overlap {
  std::optional<bool> tensor;  ///< Absent: as `exposed_in_a_host` says.
  bool context = true;
  bool gradients = true;
  bool parameters = false;  ///< The gathers that follow the optimizer run in the next forward pass.
};

/// A job as its owner describes it. Times and sizes are those of one rank, and of one micro-batch
/// where that applies. Neighbouring ranks are tensor shards, and parameter servers come after the workers.
struct Training {
  PipelineSchedule pipeline;
  std::optional<Multigrid> multigrid;
  int replicas = 1;            ///< Of the weights, so each context shard counts.
  int context_shards = 1;      ///< Neighbouring replicas that divide each sequence among them.
  int shards = 1;              ///< Tensor-parallel ranks: the graph's lanes.
  int expert_shards = 1;       ///< Neighbouring replicas that divide the experts among them.
  bool whole_experts = false;  ///< The tensor shards also divide the experts among them, and split none.
  int servers = 0;             ///< For each stage and shard. Without any, replicas reduce among themselves.
  /// 0: all-reduce in the last backward pass. 1: reduce-scatter there, and all-gather the parameters
  /// after the optimizer. 2: as 1, but reduce-scatter in every backward pass. 3 (FSDP): as 2, but
  /// gather each layer's parameters, one layer ahead, in every pass.
  int zero = 0;
  int shard_group = 0;         ///< HSDP: so many neighbouring replicas share out what `zero` shards. 0: all.
  int fsdp_communicators = 1;  ///< With 2, gathers do not queue behind reductions.
  bool reshards = true;        ///< Otherwise FSDP keeps what the first forward pass gathered.
  bool accumulates = false;    ///< Only the last backward pass reduces, whatever `zero` is.
  std::array<RankAxis, 3> order{RankAxis::context, RankAxis::data, RankAxis::pipeline};  ///< Innermost first.
  Overlap overlap;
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
  double scores_share = 0.1;         ///< The part of that which needs other context shards' keys and values.
  Bytes activation;                  ///< Sent to the next stage.
  Bytes tensor_exchange;             ///< Reduced among the shards, twice a layer and pass. 0: left out.
  double exposed_in_a_host = 1;      ///< The share of that which computation does not hide.
  Bytes expert_exchange;             ///< Each of a layer's two all-to-alls.
  Bytes context_exchange;            ///< A layer's keys and values, of whole sequences.
  Bytes gradients;                   ///< Without the experts' under expert parallelism.
  Bytes expert_gradients;
  Bytes embedding;  ///< Further gradients, in the model's first piece and again in its last.
  bool ties_embeddings = false;
  double parameter_width = 1;  ///< A gathered parameter's size, over its gradient's.
  Bytes bucket;                ///< 0: all of a chunk's gradients in one bucket.

  bool buckets_only_the_first_piece = false;

  int stages() const { return pipeline.stages; }
  int rank_of(int stage, int replica) const;
  /// The GPUs in an exchange among experts.
  int expert_ranks() const { return expert_shards * (whole_experts ? shards : 1); }
  int replicas_in_a_shard_group() const { return shard_group > 0 ? shard_group : replicas; }
  bool has_tensor_traffic() const { return shards > 1 && tensor_exchange.count > 0; }
  int rank_count() const { return stages() * (replicas + servers) * shards; }
  /// Whether every layer has traffic on the network, so that passes are laid out layer by layer.
  bool has_layer_traffic() const;
  /// A stage's layers, over a mean stage's.
  double weight_of(int stage) const { return split.empty() ? 1 : 1.0 * split[stage] * stages() / layers; }
  /// A chunk's layers, over a mean stage's.
  double chunk_share() const { return 1.0 * stages() / pipeline.pieces(); }
  int layers_in_a_chunk(double weight = 1) const;
};

}  // namespace echelon
