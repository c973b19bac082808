#pragma once

#include <vector>

namespace echelon {

/// A convolution with its normalisation and activation, or with a side of 1 a linear layer.
struct Convolution {
  double inputs = 0;  ///< Channels.
  double outputs = 0;
  double kernel = 1;
  double side = 1;  ///< Of its square output.
  double groups = 1;
  double count = 1;

  double depth() const { return inputs / groups * kernel * kernel; }
};

/// What a model computes, whatever runs it. With more than one expert, every layer's feed-forward block is a
/// mixture.
struct ModelShape {
  enum class Family { decoder, encoder, cnn };

  Family family = Family::decoder;
  double layers = 0;
  double hidden = 0;
  double heads = 1;
  double key_heads = 1;
  double head_width = 0;
  double sequence = 1;
  double vocabulary = 0;
  double feed_forward = 0;  ///< The block's inner width.
  bool is_gated = false;    ///< It has three matrices, as with SwiGLU.
  double experts = 1;
  double experts_per_token = 1;
  std::vector<Convolution> convolutions;

  double query_width() const { return heads * head_width; }
  double key_width() const { return key_heads * head_width; }
  double block_parameters() const { return (is_gated ? 3 : 2) * hidden * feed_forward; }
  double expert_parameters() const { return layers * experts * block_parameters(); }
  /// Attention's weights and 13 h biases and norms a layer, the blocks, and one embedding table.
  double parameters() const;

  // For one sequence or image.

  /// What passes from a layer to the next; in a CNN, the mean of that.
  double activation_values() const;
  /// The attention scores and their product with the values.
  double attention_flops() const { return layers * 4 * sequence * sequence * query_width(); }
  double feed_forward_flops() const { return layers * experts_per_token * 2 * block_parameters() * sequence; }
  double forward_flops() const;
};

}  // namespace echelon
