#pragma once

namespace echelon {

/// The shape of a GPT-style model with 16-bit activations and gradients. With more than one expert,
/// every layer's feed-forward block is a mixture.
struct Transformer {
  static constexpr double kBytesPerValue = 2;

  double layers = 0;
  double hidden = 0;
  double sequence = 0;
  double vocabulary = 0;
  double feed_forward = 0;  ///< The block's inner width.
  double experts = 1;
  double experts_per_token = 1;

  double expert_parameters() const { return layers * experts * 2 * hidden * feed_forward; }
  /// Attention's 4 h^2 weights and 13 h biases and norms a layer, the blocks, and one embedding table.
  double parameters() const {
    return layers * (4 * hidden + 13) * hidden + expert_parameters() + vocabulary * hidden;
  }
  /// The values that one sequence passes from a layer to the next.
  double activation_values() const { return sequence * hidden; }

  // For one sequence.

  /// The attention scores and their product with the values.
  double attention_flops() const { return layers * 4 * sequence * sequence * hidden; }
  double feed_forward_flops() const {
    return layers * experts_per_token * 4 * feed_forward * activation_values();
  }
  double forward_flops() const {
    return (layers * 8 * hidden + 2 * vocabulary) * activation_values() + feed_forward_flops() +
           attention_flops();
  }
};

}  // namespace echelon
