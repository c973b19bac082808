#include "workload/job/model_shape.h"

#include <cmath>
#include <numeric>

namespace echelon {
namespace {

template <typename Measure>
double sum_over(const std::vector<Convolution>& layers, Measure measure) {
  return std::accumulate(layers.begin(), layers.end(), 0.0,
                         [&](double sum, const Convolution& one) { return sum + one.count * measure(one); });
}

double projection_parameters(const ModelShape& model) {
  double sum = 0;
  for (const Projection& one : model.projections()) sum += one.inputs * one.outputs;
  return model.layers * sum;
}

}  // namespace

double ModelShape::attended_share() const {
  if (window == 0 || window >= sequence) return 1;
  return 1 - window_share * std::pow(1 - window / sequence, 2);
}

std::vector<Projection> ModelShape::projections() const {
  using Split = Projection::Split;
  if (key_rank == 0)
    return {{hidden, query_width() + 2 * key_width(), Split::outputs},
            {query_width(), hidden, Split::inputs}};
  return {{hidden, query_rank + key_rank + rotary_width, Split::none},
          {query_rank > 0 ? query_rank : hidden, query_width(), Split::outputs},
          {key_rank, heads * (head_width - rotary_width + value_width), Split::outputs},
          {heads * value_width, hidden, Split::inputs}};
}

double ModelShape::parameters() const {
  if (family == Family::cnn)
    return sum_over(convolutions, [](const Convolution& one) { return (one.depth() + 2) * one.outputs; });
  const double router = experts > 1 ? routed_share() * experts * hidden : 0;
  return projection_parameters(*this) +
         layers * (other_parameters + router + block_parameters(unrouted_width())) + expert_parameters() +
         ((is_tied ? 1 : 2) * vocabulary + positions) * hidden;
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
