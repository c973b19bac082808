#include "workload/job/pipeline_schedule.h"

#include <algorithm>
#include <array>
#include <deque>

namespace echelon {
namespace {

using Pass = PipelineSchedule::Pass;
using Work = Pass::Work;

/// DualPipe's eight phases (DeepSeek-V3's report, section 3.2.1). Chunk 0 is in the model's first half.
class DualPipeStage {
 public:
  DualPipeStage(const PipelineSchedule& schedule, int stage) : schedule_(schedule), stage_(stage) {}

  std::vector<Pass> passes() && {
    const int up_to_here = schedule_.piece_of(stage_, 0) + 1;
    const int to_the_middle = schedule_.pieces() / 2 - up_to_here;
    const int steady = schedule_.micro_batches / schedule_.copies() - schedule_.pieces() + up_to_here;
    for (int turn = 0; turn < 2 * to_the_middle; ++turn) forward(0);
    for (int turn = 0; turn < 2 * up_to_here; ++turn) forward(turn % 2);
    for (int turn = 0; turn < to_the_middle; ++turn) {
      backward(1, true);
      weights();
      forward(1);
    }
    for (int turn = 0; turn < 2 * steady; ++turn) both_ways(turn % 2);
    for (int turn = 0; turn < to_the_middle; ++turn) {
      backward(1);
      both_ways(1);
    }
    for (int turn = 0; turn < 2 * up_to_here; ++turn) backward(1 - turn % 2, turn >= up_to_here);
    for (int turn = 0; turn < to_the_middle; ++turn) {
      weights();
      backward(0, true);
    }
    while (!deferred_.empty()) weights();
    return std::move(passes_);
  }

 private:
  Pass& add(Work work, int chunk, int number) {
    const bool runs_up = schedule_.copies() == 2 && schedule_.piece_of(stage_, chunk) != stage_;
    return passes_.emplace_back(Pass{work, number + (runs_up ? schedule_.micro_batches / 2 : 0), chunk});
  }
  Pass& forward(int chunk) { return add(Work::forward, chunk, forwards_.at(chunk)++); }
  void backward(int chunk, bool defers_weights = false) {
    Pass& pass = add(Work::backward, chunk, backwards_.at(chunk)++);
    pass.defers_weights = defers_weights;
    if (defers_weights) deferred_.push_back({Work::weights, pass.micro_batch, chunk});
  }
  void both_ways(int forward_chunk) {
    forward(forward_chunk).joins_the_next = schedule_.joins_passes;
    backward(1 - forward_chunk);
  }
  void weights() {
    passes_.push_back(deferred_.front());
    deferred_.pop_front();
  }

  const PipelineSchedule& schedule_;
  int stage_;
  std::array<int, 2> forwards_{};
  std::array<int, 2> backwards_{};
  std::deque<Pass> deferred_;
  std::vector<Pass> passes_;
};

}  // namespace

int PipelineSchedule::piece_of(int stage, int chunk) const {
  if (!is_dual()) return chunk * stages + stage;
  const int first = std::min(stage, pieces() - 1 - stage);
  return chunk == 0 ? first : pieces() - 1 - first;
}

int PipelineSchedule::stage_of(int piece, int micro_batch) const {
  if (!is_dual()) return piece % stages;
  const bool runs_up = kind == Kind::dualpipe ? micro_batch >= micro_batches / 2 : piece >= stages;
  return runs_up ? pieces() - 1 - piece : piece;
}

int PipelineSchedule::most_in_flight(int stage) const {
  if (kind == Kind::gpipe) return micro_batches;
  if (is_dual()) return pieces() + 1;
  if (chunks == 1 && !joins_passes) return stages - stage;
  // Joined passes cannot be of one micro-batch, which takes one more.
  return 2 * (stages - stage - 1) + (chunks - 1) * stages + (joins_passes ? 2 : 1);
}

std::vector<Pass> PipelineSchedule::passes_of(int stage) const {
  if (is_dual()) return DualPipeStage(*this, stage).passes();
  const int count = micro_batches * chunks;
  const int most = most_in_flight(stage);
  const bool defers = kind == Kind::zero_bubble;
  // Micro-batches go through a chunk in groups of `stages`, and backward passes take the chunks in reverse.
  const auto nth = [&](Work work, int n) {
    const int chunk = n / stages % chunks;
    return Pass{work, n / (stages * chunks) * stages + n % stages,
                work == Work::forward ? chunk : chunks - 1 - chunk, defers && work == Work::backward};
  };

  std::vector<Pass> passes;
  int weights = defers ? 0 : count;
  for (int forwards = 0, backwards = 0; backwards < count;) {
    const bool forward = forwards < count && forwards - backwards < most;
    passes.push_back(forward ? nth(Work::forward, forwards++) : nth(Work::backward, backwards++));
    passes.back().joins_the_next = joins_passes && forwards - backwards == most;
    if (backwards - weights > stage) passes.push_back(nth(Work::weights, weights++));
  }
  while (weights < count) passes.push_back(nth(Work::weights, weights++));
  return passes;
}

}  // namespace echelon
