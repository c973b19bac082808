#include "workload/compute/layer_work.h"

#include <algorithm>
#include <cmath>

namespace echelon {
namespace {

/// Times kernels by a roofline. Element-wise traffic is given in bytes for each 16-bit value, as its reads
/// and writes add up.
class Kernels {
 public:
  Kernels(const Gpu& gpu, const TimeConstants& constants, Precision precision)
      : gpu_(gpu), constants_(constants), precision_(precision), value_bytes_(bytes_per_value(precision)) {}

  /// `count` products of m x k by k x n, in one kernel, which moves so many values for each.
  Work product(double m, double n, double k, double count, double values, Precision precision) const {
    constexpr double kStart = 3e-6;
    const double area = m * n * count;
    const double rate = constants_.matmul * gpu_.peak(precision) *
                        saturation(k, constants_.depth, precision) *
                        saturation(area, constants_.area, precision);
    const double arithmetic = 2 * area * k / rate;
    const Work traffic = moving(count * values * value_bytes_);
    return {std::max(arithmetic, traffic.seconds) + kStart, arithmetic > traffic.seconds ? arithmetic : 0,
            2 * area * k, traffic.bytes};
  }

  /// Backward, there is a product for each of the two inputs.
  Passes products(double m, double n, double k, double count, Precision precision) const {
    const double values = m * n + m * k + n * k;
    return {product(m, n, k, count, values, precision),
            product(m, k, n, count, values, precision) + product(k, n, m, count, values, precision)};
  }
  Passes linear(double rows, double inputs, double outputs, double count = 1) const {
    return products(rows, outputs, inputs, count, precision_);
  }

  Work moving(double bytes) const {
    return {.seconds = bytes / (constants_.memory * gpu_.bandwidth.bytes_per_second()), .bytes = bytes};
  }
  Passes elementwise(double values, double forward_bytes, double backward_bytes) const {
    const double scale = values * value_bytes_ / 2;
    return {moving(scale * forward_bytes), moving(scale * backward_bytes)};
  }

  Passes standard_attention(double heads, double sequence, double width) const {
    return products(sequence, sequence, width, heads, unless_8_bit()) +
           products(sequence, width, sequence, heads, unless_8_bit()) +
           elementwise(heads * sequence * sequence, 9, 11) +  // The softmax and its dropout.
           elementwise(heads * sequence * width, 4, 16);      // Transposes.
  }

  /// `share` is that of the scores which it computes.
  Passes flash_attention(double heads, double sequence, double width, double share) const {
    const double flops = 4 * share * heads * sequence * sequence * width;
    const double seconds = flops / (constants_.attention * gpu_.peak(unless_8_bit()) *
                                    saturation(sequence, constants_.depth, unless_8_bit()));
    const Work forward{seconds, seconds, flops};
    // Backward it forms the scores again: five products for two.
    return Passes{forward, 2.5 * forward} + elementwise(heads * sequence * width, 4, 16);
  }

  Precision precision() const { return precision_; }

 private:
  Precision unless_8_bit() const { return std::min(precision_, Precision::bf16); }
  /// Slower arithmetic is kept busy by smaller problems.
  double saturation(double size, double half, Precision precision) const {
    return size / (size + half * gpu_.peak(precision) / gpu_.peak(Precision::bf16));
  }

  const Gpu& gpu_;
  const TimeConstants& constants_;
  Precision precision_;
  double value_bytes_;
};

Passes launching(double kernels) { return {{.kernels = kernels}, {.kernels = 2 * kernels}}; }

/// The tokens are spread evenly over `count` blocks.
Passes blocks(const Description& job, const Kernels& kernels, double tokens, double whole_width, double count,
              bool is_split = true) {
  if (whole_width == 0) return {};
  const ModelShape& model = *job.model;
  const double width = whole_width / (is_split ? job.training.shards : 1);
  const double matrices_in = model.is_gated ? 2 : 1;
  return kernels.linear(tokens / count, model.hidden, matrices_in * width, count) +
         kernels.linear(tokens / count, width, model.hidden, count) +
         kernels.elementwise(tokens * width, 2 + 2 * matrices_in, 4 + 4 * matrices_in);
}

/// A mean layer's.
Passes feed_forward(const Description& job, const Kernels& kernels) {
  const ModelShape& model = *job.model;
  const double tokens = job.tokens();
  const Training& layout = job.training;
  const double routed = tokens * model.experts_per_token / (layout.whole_experts ? layout.shards : 1);
  Passes mixture = blocks(job, kernels, routed, model.feed_forward, model.experts / layout.expert_ranks(),
                          !layout.whole_experts) +
                   blocks(job, kernels, tokens, model.shared_feed_forward, 1);
  if (model.experts > 1)
    mixture =
        mixture + kernels.elementwise(routed * model.hidden, 8, 8) + launching(8);  // Routing, and back.
  return model.routed_share() * mixture +
         (1 - model.routed_share()) * blocks(job, kernels, tokens, model.dense_feed_forward, 1);
}

Passes projections(const Description& job, const Kernels& kernels) {
  Passes all;
  for (const auto& [inputs, outputs, split] : job.model->projections()) {
    const auto shards = [&, split = split](Projection::Split side) {
      return split == side ? job.training.shards : 1;
    };
    all = all + kernels.linear(job.tokens(), inputs / shards(Projection::Split::inputs),
                               outputs / shards(Projection::Split::outputs));
  }
  return all;
}

ModelWork transformer_work(const Description& job, const Kernels& kernels, bool is_flash) {
  const ModelShape& model = *job.model;
  const Training& layout = job.training;
  const double tokens = job.tokens();
  // A context shard has as much to do as if it had that share of the heads.
  const double heads = job.micro_batch * model.heads / layout.shards / layout.context_shards;
  const double scores = (model.family == ModelShape::Family::decoder ? 0.5 : 1) * model.attended_share();
  const Passes core = is_flash
                          ? kernels.flash_attention(heads, model.sequence, model.attention_width(), scores)
                          : kernels.standard_attention(heads, model.sequence, model.attention_width());
  const double stream = tokens * model.hidden / (layout.sequence_parallel ? layout.shards : 1);
  Passes layer = projections(job, kernels) + core + feed_forward(job, kernels) +
                 2 * kernels.elementwise(stream, 4, 10) +  // Norms.
                 2 * kernels.elementwise(stream, 7, 13) +  // Dropout and the residual.
                 launching((is_flash ? 12 : 18) + (layout.shards > 1 ? 4 : 0));
  if (layout.recompute == Recompute::selective) layer.backward = layer.backward + core.forward;
  if (model.vocabulary == 0) return {layer};
  const double words = model.vocabulary / layout.shards;
  return {layer, kernels.linear(tokens, model.hidden, words) + kernels.elementwise(tokens * words, 40, 20) +
                     kernels.elementwise(model.hidden * words, 0, 8)};
}

ModelWork cnn_work(const Description& job, const Kernels& kernels) {
  Passes all;
  for (const Convolution& one : job.model->convolutions) {
    const double places = job.micro_batch * one.side * one.side;
    const double values = (places * (one.inputs + one.outputs) + one.depth() * one.outputs) / one.groups;
    const Work forward = kernels.product(places, one.outputs / one.groups, one.depth(), one.groups, values,
                                         kernels.precision());
    all = all + one.count * (Passes{forward, 2 * forward} +
                             kernels.elementwise(places * one.outputs, 12, 16) + launching(3));
  }
  return {1 / job.model->layers * all};
}

/// The dense ones, and those of the experts that are divided among replicas.
std::pair<double, double> parameter_sets(const Description& job) {
  const Training& layout = job.training;
  const double ranks = 1.0 * layout.stages() * layout.shards / layout.pipeline.copies();
  const double experts = layout.expert_ranks() > 1 ? job.model->expert_parameters() : 0;
  return {(job.model->parameters() - experts) / ranks, experts / ranks / layout.expert_shards};
}

}  // namespace

bool uses_flash_attention(const Description& job, const Gpu& gpu) {
  constexpr double kLongestWithout = 2048;
  return job.flash_attention.value_or(gpu.usually_has_flash_attention ||
                                      job.model->sequence > kLongestWithout);
}

double parameters_of_a_rank(const Description& job) {
  const auto [dense, experts] = parameter_sets(job);
  return dense + experts;
}

double parameters_updated(const Description& job) {
  const auto [dense, experts] = parameter_sets(job);
  const Training& layout = job.training;
  return layout.zero == 0 ? dense + experts
                          : (dense + experts * layout.expert_shards) / layout.replicas_in_a_shard_group();
}

ModelWork work_of(const Description& job, const Gpu& gpu, const TimeConstants& constants) {
  constexpr double kAccumulationBytes = 6;  // These two are for each parameter.
  constexpr double kOptimizerBytes = 50;
  constexpr double kOptimizerStart = 3e-3;
  const ModelShape& model = *job.model;
  const Kernels kernels(gpu, constants, job.precision);
  const bool is_a_cnn = model.family == ModelShape::Family::cnn;
  ModelWork work =
      is_a_cnn ? cnn_work(job, kernels) : transformer_work(job, kernels, uses_flash_attention(job, gpu));
  Passes& layer = work.layer;
  layer.backward =
      layer.backward + kernels.moving(kAccumulationBytes * parameters_of_a_rank(job) * job.training.stages() /
                                      job.training.pipeline.copies() / model.layers);
  if (job.training.recompute == Recompute::full) layer.backward = layer.backward + layer.forward;
  work.optimizer = kernels.moving(kOptimizerBytes * parameters_updated(job)) + Work{kOptimizerStart};
  return work;
}

}  // namespace echelon
