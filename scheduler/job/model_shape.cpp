#include "scheduler/job/model_shape.h"

#include <numeric>

namespace echelon {
namespace {

template <typename Measure>
double sum_over(const std::vector<Convolution>& layers, Measure measure) {
  return std::accumulate(layers.begin(), layers.end(), 0.0,
                         [&](double sum, const Convolution& one) { return sum + one.count * measure(one); });
}

double projection_parameters(const ModelShape& model) {
  return model.layers * 2 * model.hidden * (model.query_width() + model.key_width());
}

}  // namespace

double ModelShape::parameters() const {
  if (family == Family::cnn)
    return sum_over(convolutions, [](const Convolution& one) { return (one.depth() + 2) * one.outputs; });
  return projection_parameters(*this) + layers * 13 * hidden + expert_parameters() + vocabulary * hidden;
}

double ModelShape::activation_values() const {
  if (family != Family::cnn) return sequence * hidden;
  return sum_over(convolutions, [](const Convolution& one) { return one.outputs * one.side * one.side; }) /
         layers;
}

double ModelShape::forward_flops() const {
  if (family == Family::cnn) {
    return sum_over(convolutions, [](const Convolution& one) {
      return 2 * one.depth() * one.outputs * one.side * one.side;
    });
  }
  return 2 * sequence * (projection_parameters(*this) + vocabulary * hidden) + feed_forward_flops() +
         attention_flops();
}

}  // namespace echelon
