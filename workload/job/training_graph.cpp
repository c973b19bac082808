#include "workload/job/training_graph.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <stdexcept>
#include <tuple>

#include "workload/job/multigrid.h"
#include "workload/job/pass_writer.h"

namespace echelon {
namespace {

/// Adds each stage's passes as their inputs appear, so that the result reads in running order.
class PipelineBuilder {
 public:
  using Pass = PipelineSchedule::Pass;
  using Work = Pass::Work;

  /// The tasks of `repeating` micro-batches are marked so.
  explicit PipelineBuilder(const Training& job, int repeating = 0) : job_(job), repeating_(repeating) {
    tasks_.reserve(static_cast<std::size_t>(task_bound(job)));
    for (int stage = 0; stage < job.stages(); ++stage) {
      replicas_.emplace_back(stages_.emplace_back(job, stage, tasks_));
      const std::vector<Pass> passes = job.pipeline.passes_of(stage);
      remaining_.emplace_back(passes.begin(), passes.end());
    }
    for (bool added = true; std::exchange(added, false);) {
      for (int stage = 0; stage < job.stages(); ++stage) added = add_next_pass(stage) || added;
    }
    if (!arrivals_.empty()) throw std::logic_error("the pipeline's stages wait for each other");
    for (DataParallel& replicas : replicas_) replicas.finish_reductions();
    sum_copies();
    for (DataParallel& replicas : replicas_) replicas.update();
  }

  std::vector<Task> tasks() && { return std::move(tasks_); }
  /// Where the last stage has taken so many micro-batches backward.
  const Row& backward_end(int micro_batches) const {
    return backward_ends_.at(micro_batches * job_.pipeline.chunks / job_.pipeline.copies() - 1);
  }

 private:
  using Message = std::tuple<int, Work, int>;  // The piece that it is for, and the micro-batch.

  /// The piece that comes so many steps after a pass's own, if that is on another stage.
  std::optional<int> neighbour_of(int stage, const Pass& pass, int steps) const {
    const PipelineSchedule& pipeline = job_.pipeline;
    const int piece = pipeline.piece_of(stage, pass.chunk) + (pass.work == Work::forward ? steps : -steps);
    if (pass.work == Work::weights || piece < 0 || piece >= pipeline.pieces()) return std::nullopt;
    return pipeline.stage_of(piece, pass.micro_batch) == stage ? std::nullopt : std::optional(piece);
  }

  /// False while an input has not been sent.
  bool add_next_pass(int stage) {
    std::deque<Pass>& passes = remaining_[stage];
    if (passes.empty()) return false;
    const auto end = passes.begin() + (passes[0].joins_the_next ? 2 : 1);
    if (std::any_of(passes.begin(), end, [&](const Pass& pass) {
          return neighbour_of(stage, pass, -1) && !arrivals_.contains(input_of(stage, pass));
        }))
      return false;
    std::deque<PassWriter> writers;
    for (auto pass = passes.begin(); pass != end; ++pass) writers.push_back(writer_of(stage, *pass));
    write_together(stages_[stage], writers);
    if (stage + 1 == job_.stages() && std::prev(end)->work == Work::backward)
      backward_ends_.push_back(stages_[stage].last_computation());
    passes.erase(passes.begin(), end);
    return true;
  }

  Message input_of(int stage, const Pass& pass) const {
    return {job_.pipeline.piece_of(stage, pass.chunk), pass.work, pass.micro_batch};
  }

  PassWriter writer_of(int stage, const Pass& pass) {
    const PipelineSchedule& pipeline = job_.pipeline;
    const int number = pass.micro_batch % (pipeline.micro_batches / pipeline.copies());
    PassWriter writer(stages_[stage], replicas_[stage], pass,
                      number > 0 && number <= repeating_ / pipeline.copies());
    if (auto arrived = arrivals_.extract(input_of(stage, pass))) writer.input = std::move(arrived.mapped());
    const std::optional<int> next = neighbour_of(stage, pass, 1);
    if (!next) return writer;
    // Where activations and gradients go to one peer, neither may queue behind the other.
    const bool own_channel =
        pass.work == Work::backward && (pipeline.is_dual() || (job_.stages() == 2 && pipeline.chunks > 1));
    writer.send_output = [=, this](const std::string& name) {
      arrivals_[{*next, pass.work, pass.micro_batch}] =
          stages_[stage].send("send-" + name, job_.pipeline.stage_of(*next, pass.micro_batch),
                              job_.activation, own_channel ? "pp-back" : "pp");
    };
    return writer;
  }

  /// Weights that two stages hold need the sum of their gradients.
  void sum_copies() {
    const int last = job_.stages() - 1;
    if (job_.pipeline.copies() == 2) {
      for (int stage = 0; stage < last - stage; ++stage)
        stages_[stage].allreduce_with(stages_[last - stage], "copies", replicas_[stage].updated_gradients());
    } else if (job_.ties_embeddings && job_.embedding.count > 0 && last > 0 && !job_.pipeline.is_dual()) {
      stages_[0].allreduce_with(stages_[last], "embedding", job_.embedding);
    }
  }

  const Training& job_;
  int repeating_;
  std::vector<Task> tasks_;
  std::deque<StageWriter> stages_;
  std::deque<DataParallel> replicas_;
  std::vector<std::deque<Pass>> remaining_;
  std::map<Message, Row> arrivals_;
  std::vector<Row> backward_ends_;
};

}  // namespace

JobGraph training_graph(const Training& job, const std::string& file, std::optional<int> micro_batches) {
  if (!micro_batches || *micro_batches == job.pipeline.micro_batches)
    return {job.multigrid ? multigrid_tasks(job) : PipelineBuilder(job).tasks(), job.rank_count(), file,
            job.shards};
  Training shorter = job;
  shorter.pipeline.micro_batches = *micro_batches;
  const int period = job.stages();
  const int steady = (*micro_batches / period - 1 - job.pipeline.periods_to_drain()) * period;
  PipelineBuilder builder(shorter, steady);
  RepeatedStretch left_out{builder.backward_end(period), builder.backward_end(period + steady),
                           1.0 * (job.pipeline.micro_batches - *micro_batches) / steady};
  return {std::move(builder).tasks(), job.rank_count(), file, job.shards, std::move(left_out)};
}

double task_bound(const Training& job) {
  const PipelineSchedule& pipeline = job.pipeline;
  const double buckets = DataParallel::bucket_bound(job);
  const double workers = 1.0 * job.stages() * job.replicas;
  const double collectives = 1.0 * job.expert_shards / job.replicas_in_a_shard_group() +
                             (job.shard_group > 0 ? 1.0 * job.shard_group / job.replicas : 0);
  if (job.multigrid)
    return multigrid_task_bound(job) + buckets * (2 + collectives + 3.0 * job.servers) * workers;

  const double tensor = !job.has_tensor_traffic()                          ? 0
                        : job.sequence_parallel && job.has_layer_traffic() ? 2
                                                                           : 1;
  const bool has_blocks = job.expert_ranks() > 1 || !job.shards_share_a_host;
  const double in_a_layer = (has_blocks ? 2 * (1 + tensor) : 1 + std::min(tensor, 1.0)) +
                            (job.expert_ranks() > 1 ? 2.0 / job.expert_shards : 0) +
                            (job.context_shards > 1 ? 1 + 2.0 / job.context_shards : 0) +
                            (job.zero == 3 ? 2 * collectives : 0);
  const double steps = job.has_layer_traffic()
                           ? (job.layers_in_a_chunk() + (job.split.empty() ? 0 : 1)) * in_a_layer
                           : 1 + tensor;
  const bool defers = pipeline.kind == PipelineSchedule::Kind::zero_bubble;
  const bool repeats_blocks = (has_blocks || job.context_shards > 1) && job.recompute == Recompute::full;
  const double micro_batches = 1.0 * pipeline.micro_batches / pipeline.copies();
  const double passes = micro_batches * (2 + (defers ? 1 : 0) + (repeats_blocks ? 1 : 0)) +
                        (pipeline.is_dual() ? pipeline.pieces() / 2.0 : 0);
  const double passes_in_buckets =
      (job.zero >= 2 && !job.accumulates ? micro_batches : 1) + (job.overlap.parameters ? 1 : 0);
  const double per_bucket = (job.zero == 3 ? 0 : 1 + tensor) + collectives + 3.0 * job.servers;
  return ((passes * (steps + 1) + passes_in_buckets * buckets * per_bucket) * pipeline.chunks + 4) * workers;
}

int micro_batches_within(const Training& job, double tasks) {
  const PipelineSchedule& pipeline = job.pipeline;
  if (job.multigrid || pipeline.kind == PipelineSchedule::Kind::gpipe) return pipeline.micro_batches;
  const double affordable = std::min(tasks / task_bound(job), 1.0) * pipeline.micro_batches;
  const int periods =
      std::max(static_cast<int>(affordable / pipeline.stages), pipeline.periods_to_drain() + 2);
  return std::min(periods * pipeline.stages + pipeline.micro_batches % pipeline.stages,
                  pipeline.micro_batches);
}

}  // namespace echelon
