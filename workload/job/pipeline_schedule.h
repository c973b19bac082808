#pragma once

#include <vector>

namespace echelon {

/// The order in which each pipeline stage takes its passes.
struct PipelineSchedule {
  enum class Kind {
    gpipe,
    one_forward_one_backward,
    interleaved,  ///< Megatron-LM's. `micro_batches` must be a multiple of `stages`.
    zero_bubble   ///< ZB-H1: 1F1B, with weight gradients put off to fill the waits.
  };

  struct Pass {
    /// Under zero_bubble `backward` finds only the input's gradient, and `weights` does the rest.
    enum class Work { forward, backward, weights };
    Work work;
    int micro_batch;
    int chunk = 0;
  };

  Kind kind = Kind::one_forward_one_backward;
  int stages = 1;
  int micro_batches = 1;
  int chunks = 1;  ///< Pieces of the model on each stage; above 1 only when interleaved.

  std::vector<Pass> passes_of(int stage) const;
};

}  // namespace echelon
