#include "workload/job/pipeline_schedule.h"

namespace echelon {

std::vector<PipelineSchedule::Pass> PipelineSchedule::passes_of(int stage) const {
  using Work = Pass::Work;
  const int count = micro_batches * chunks;
  const int most_in_flight = kind == Kind::gpipe ? count
                             : chunks > 1        ? 2 * (stages - stage - 1) + (chunks - 1) * stages + 1
                                                 : stages - stage;
  // Micro-batches go through a chunk in groups of `stages`, and backward passes take the chunks in reverse.
  const auto nth = [&](Work work, int n) {
    const int chunk = n / stages % chunks;
    return Pass{work, n / (stages * chunks) * stages + n % stages,
                work == Work::forward ? chunk : chunks - 1 - chunk};
  };

  std::vector<Pass> passes;
  int weights = kind == Kind::zero_bubble ? 0 : count;
  for (int forwards = 0, backwards = 0; backwards < count;) {
    const bool forward = forwards < count && forwards - backwards < most_in_flight;
    passes.push_back(forward ? nth(Work::forward, forwards++) : nth(Work::backward, backwards++));
    if (backwards - weights > stage) passes.push_back(nth(Work::weights, weights++));
  }
  while (weights < count) passes.push_back(nth(Work::weights, weights++));
  return passes;
}

}  // namespace echelon
