#pragma once

#include <vector>

namespace echelon {

constexpr int kLargestDimension = 1 << 24;
/// For a model whose layers differ.
constexpr int kMostListedLayers = 4096;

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

/// A matrix that every token passes.
struct Projection {
  /// The side that tensor parallelism divides.
  enum class Split { none, inputs, outputs };

  double inputs;
  double outputs;
  Split split;
};

/// What a model computes, whatever runs it.
struct ModelShape {
  enum class Family { decoder, encoder, cnn };

  Family family = Family::decoder;
  double layers = 0;
  double hidden = 0;
  double heads = 1;
  double key_heads = 1;
  double head_width = 0;  ///< Of a query and a key.
  double sequence = 1;
  double vocabulary = 0;
  bool is_tied = true;          ///< The output layer is the embedding table.
  double positions = 0;         ///< Those with a learned vector.
  double other_parameters = 0;  ///< A layer's norms, biases and the like.
  double window = 0;            ///< How many tokens back some layers attend, if not 0.
  double window_share = 0;      ///< Of the layers.

  // Latent attention, which it has if the keys have a rank.
  double key_rank = 0;
  double query_rank = 0;    ///< 0 if queries are not compressed.
  double rotary_width = 0;  ///< The part of a head's key that all heads share.
  double value_width = 0;

  double feed_forward = 0;  ///< The inner width of a layer's block, or of one of its routed experts.
  bool is_gated = false;    ///< A block has three matrices, as with SwiGLU.
  double experts = 1;
  double experts_per_token = 1;
  double shared_feed_forward = 0;  ///< Of the experts that every token passes, together.
  std::vector<int> dense_layers;   ///< Those with no experts, ascending, in a model that has some.
  double dense_feed_forward = 0;

  std::vector<Convolution> convolutions;

  double query_width() const { return heads * head_width; }
  double key_width() const { return key_rank > 0 ? query_width() : key_heads * head_width; }
  /// Of a head, in the mean of attention's two products.
  double attention_width() const { return key_rank > 0 ? (head_width + value_width) / 2 : head_width; }
  /// The share of the scores that windows leave to compute.
  double attended_share() const;
  /// Attention's matrices in a layer.
  std::vector<Projection> projections() const;
  /// The share of the layers whose block is `feed_forward` wide.
  double routed_share() const { return 1 - static_cast<double>(dense_layers.size()) / layers; }
  /// The width that a token passes in a mean layer, beside its routed experts.
  double unrouted_width() const {
    return routed_share() * shared_feed_forward + (1 - routed_share()) * dense_feed_forward;
  }
  double active_width() const { return routed_share() * experts_per_token * feed_forward + unrouted_width(); }
  double block_parameters(double width) const { return (is_gated ? 3 : 2) * hidden * width; }
  /// The routed experts'.
  double expert_parameters() const {
    return layers * routed_share() * experts * block_parameters(feed_forward);
  }
  double parameters() const;

  // For one sequence or image.

  /// What passes from a layer to the next; in a CNN, the mean of that.
  double activation_values() const;
  /// The attention scores and their product with the values.
  double attention_flops() const {
    return layers * 4 * sequence * sequence * heads * attention_width() * attended_share();
  }
  double feed_forward_flops() const { return layers * 2 * block_parameters(active_width()) * sequence; }
  double forward_flops() const;
};

}  // namespace echelon
