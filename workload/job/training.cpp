#include "workload/job/training.h"

#include <algorithm>
#include <cmath>

namespace echelon {

int Training::rank_of(int stage, int replica) const {
  const std::array places{replica % context_shards, replica / context_shards, stage};
  const std::array sizes{context_shards, replicas / context_shards, stages()};
  int rank = 0;
  int stride = shards;
  for (const RankAxis axis : order) {
    rank += stride * places.at(static_cast<std::size_t>(axis));
    stride *= sizes.at(static_cast<std::size_t>(axis));
  }
  return rank;
}

bool Training::has_layer_traffic() const {
  return expert_ranks() > 1 || context_shards > 1 || (zero == 3 && replicas > 1) ||
         (has_tensor_traffic() && !shards_share_a_host);
}

int Training::layers_in_a_chunk(double weight) const {
  return std::max(1, static_cast<int>(std::lround(weight * layers / pipeline.pieces())));
}

}  // namespace echelon
