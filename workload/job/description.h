#pragma once

#include <string>

#include "workload/job/model_shape.h"
#include "workload/job/training.h"

namespace echelon {

/// Of the matrix products. FP16 counts as BF16, and FP8 keeps 16-bit activations.
enum class Precision { fp32, tf32, bf16, fp8 };

/// As files spell them, in the order of the enumeration.
inline const std::vector<std::string> kPrecisionNames = {"fp32", "tf32", "bf16", "fp8"};

constexpr double bytes_per_value(Precision precision) { return precision <= Precision::tf32 ? 4 : 2; }

/// A described job, with what a compute model needs beyond its times and sizes.
struct Description {
  Training training;
  std::optional<ModelShape> model;
  int micro_batch = 1;  ///< The sequences in a pass.
  Precision precision = Precision::bf16;
  std::string framework = "megatron";  ///< Chooses among a GPU's calibrations.
  std::optional<bool> flash_attention;
  bool wants_an_estimate = false;  ///< Its passes' times are so far only FLOPs at a flat rate.
  bool states_its_backward = false;
  bool states_its_optimizer = false;
  std::optional<int> kept_micro_batches;  ///< If its graph is of a shortened iteration.
  std::optional<Seconds> measured;        ///< An iteration, on real GPUs.

  double samples() const {
    return 1.0 * micro_batch * training.pipeline.micro_batches * training.replicas / training.context_shards;
  }
  /// Those that a rank takes in a pass. The job must have a model.
  double tokens() const { return micro_batch * model->sequence / training.context_shards; }
};

}  // namespace echelon
