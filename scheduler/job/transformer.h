#pragma once

namespace echelon {

/// The shape of a dense GPT-style model with 16-bit activations and gradients.
struct Transformer {
  static constexpr double kBytesPerValue = 2;

  double layers = 0;
  double hidden = 0;
  double sequence = 0;
  double vocabulary = 0;

  /// 12 h^2 weights and 13 h biases and norms a layer, and one embedding table.
  double parameters() const { return layers * (12 * hidden + 13) * hidden + vocabulary * hidden; }
  /// The values that one sequence passes from a layer to the next.
  double activation_values() const { return sequence * hidden; }
  /// The attention scores and their product with the values, for one sequence.
  double attention_flops() const { return layers * 4 * sequence * sequence * hidden; }
  double forward_flops() const {
    return (layers * 24 * hidden + 2 * vocabulary) * sequence * hidden + attention_flops();
  }
};

}  // namespace echelon
