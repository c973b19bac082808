#pragma once

#include <vector>

namespace echelon {

/// The order in which each pipeline stage takes its passes. The model is cut into pieces, which are numbered
/// from its input, and the pieces that one stage holds are its chunks.
struct PipelineSchedule {
  enum class Kind {
    gpipe,
    one_forward_one_backward,
    interleaved,  ///< Megatron-LM's. `micro_batches` must be a multiple of `stages`.
    zero_bubble,  ///< ZB-H1: 1F1B, with weight gradients put off to fill the waits.
    dualpipe,     ///< Half of the micro-batches enter at each end, so every piece is on two stages.
    dualpipe_v    ///< One half of that: the model runs down the stages and back.
  };

  struct Pass {
    enum class Work { forward, backward, weights };
    Work work;
    int micro_batch;
    int chunk = 0;
    bool defers_weights = false;  ///< A backward pass that finds only the input's gradient.
    bool joins_the_next = false;  ///< A forward pass that runs together with the backward pass after it.
  };

  Kind kind = Kind::one_forward_one_backward;
  int stages = 1;
  int micro_batches = 1;
  int chunks = 1;
  bool joins_passes = false;  ///< So that the one computes while the other waits for its experts.

  bool is_dual() const { return kind >= Kind::dualpipe; }
  /// Of the model, in one replica.
  int copies() const { return kind == Kind::dualpipe ? 2 : 1; }
  int pieces() const { return stages * chunks / copies(); }
  int piece_of(int stage, int chunk) const;
  int stage_of(int piece, int micro_batch) const;
  /// The most forward passes whose backward passes a stage still has to run, given enough micro-batches.
  int most_in_flight(int stage) const;
  /// A full pipeline repeats itself after `stages` micro-batches. It takes that long to fill, and so many
  /// times that to drain.
  int periods_to_drain() const { return chunks > 1 || joins_passes ? 2 : 1; }

  std::vector<Pass> passes_of(int stage) const;
};

}  // namespace echelon
