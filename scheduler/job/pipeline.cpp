#include "scheduler/job/pipeline.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <tuple>

namespace echelon {
namespace {

std::uint64_t bucket_count(const Pipeline& job) {
  if (job.bucket.count == 0 || job.gradients.count == 0) return 1;
  return (job.gradients.count + job.bucket.count - 1) / job.bucket.count;
}

struct Pass {
  bool forward;
  int micro_batch;
};

std::vector<Pass> passes_of(const Pipeline& job, int stage) {
  const int warm_up = job.schedule == PipelineSchedule::gpipe ? job.micro_batches : job.stages - stage;
  std::vector<Pass> passes;
  for (int forwards = 0, backwards = 0; backwards < job.micro_batches;) {
    const bool forward = forwards < job.micro_batches && forwards - backwards < warm_up;
    passes.push_back({forward, forward ? forwards++ : backwards++});
  }
  return passes;
}

/// Adds each stage's passes as their inputs appear, so that the result reads in running order.
/// A "column" is one (replica, shard) pair: the ranks that make up one pipeline.
class PipelineBuilder {
 public:
  explicit PipelineBuilder(const Pipeline& job)
      : job_(job), columns_(job.replicas * job.shards), latest_(job.rank_count()) {}

  std::vector<Task> build() && {
    std::vector<std::vector<Pass>> remaining;
    for (int stage = 0; stage < job_.stages; ++stage) {
      remaining.push_back(passes_of(job_, stage));
      std::reverse(remaining.back().begin(), remaining.back().end());
    }
    for (bool added = true; added;) {
      added = false;
      for (int stage = 0; stage < job_.stages; ++stage) {
        auto& passes = remaining[stage];
        if (passes.empty() || !add_pass(stage, passes.back())) continue;
        added = true;
        passes.pop_back();
        if (passes.empty()) add_optimizer(stage);
      }
    }
    return std::move(tasks_);
  }

 private:
  int rank_of(int stage, int column) const { return stage * columns_ + column; }
  bool is_stage(int stage) const { return stage >= 0 && stage < job_.stages; }

  TaskIndex add(Task task) {
    tasks_.push_back(std::move(task));
    return tasks_.size() - 1;
  }

  /// `inputs` is empty or has one entry per column.
  void add_compute(int stage, const std::string& name, Seconds time, const std::vector<TaskIndex>& inputs) {
    for (int column = 0; column < columns_; ++column) {
      const int rank = rank_of(stage, column);
      Task task{.id = fmt::format("{}@{}", name, rank), .ranks = {rank}, .compute = time};
      if (latest_[rank]) task.after.push_back(*latest_[rank]);
      if (!inputs.empty()) task.after.push_back(inputs[column]);
      latest_[rank] = add(std::move(task));
    }
  }

  /// One collective per shard across the replicas. Returns each column's.
  std::vector<TaskIndex> add_collective(int stage, const std::string& name, TransferKind kind, Bytes size) {
    std::vector<TaskIndex> by_column(columns_);
    for (int shard = 0; shard < job_.shards; ++shard) {
      const std::string group = fmt::format("dp{}", stage * job_.shards + shard);
      Task task{.id = fmt::format("{}@{}", name, group), .transfer = Transfer{kind, size, group}};
      for (int column = shard; column < columns_; column += job_.shards) {
        task.ranks.push_back(rank_of(stage, column));
        task.after.push_back(*latest_[rank_of(stage, column)]);
        by_column[column] = tasks_.size();
      }
      add(std::move(task));
    }
    return by_column;
  }

  /// A backward pass in as many pieces as there are buckets, each reduced as soon as it is filled.
  void add_reducing_backward(int stage, const std::string& name, std::vector<TaskIndex> inputs) {
    const std::uint64_t buckets = bucket_count(job_);
    const auto kind = job_.zero == 0 ? TransferKind::allreduce : TransferKind::reducescatter;
    for (std::uint64_t bucket = 0; bucket < buckets; ++bucket) {
      const std::uint64_t left = job_.gradients.count - bucket * job_.bucket.count;
      const Bytes size{bucket + 1 < buckets ? job_.bucket.count : left};
      const double share = static_cast<double>(size.count) / static_cast<double>(job_.gradients.count);
      const std::string piece = fmt::format("{}.{}", name, bucket);
      add_compute(stage, piece, job_.backward * share, inputs);
      inputs.clear();
      last_reduction_[stage] = add_collective(stage, "reduce-" + piece, kind, size);
    }
  }

  /// False while the pass's input has not been sent.
  bool add_pass(int stage, Pass pass) {
    const int step = pass.forward ? 1 : -1;
    std::vector<TaskIndex> inputs;
    if (is_stage(stage - step)) {
      auto arrived = arrivals_.extract({stage, pass.forward, pass.micro_batch});
      if (!arrived) return false;
      inputs = std::move(arrived.mapped());
    }
    const std::string name = fmt::format("{}{}", pass.forward ? "fwd" : "bwd", pass.micro_batch);
    const bool reduces = !pass.forward && job_.replicas > 1 && job_.gradients.count > 0 &&
                         (job_.zero == 2 || pass.micro_batch + 1 == job_.micro_batches);
    if (reduces) {
      add_reducing_backward(stage, name, std::move(inputs));
    } else {
      add_compute(stage, name, pass.forward ? job_.forward : job_.backward, inputs);
    }
    for (int column = 0; is_stage(stage + step) && column < columns_; ++column) {
      const int from = rank_of(stage, column);
      const int to = rank_of(stage + step, column);
      arrivals_[{stage + step, pass.forward, pass.micro_batch}].push_back(
          add({.id = fmt::format("send-{}@{}", name, from),
               .ranks = {from, to},
               .transfer = Transfer{TransferKind::send, job_.activation, fmt::format("pp{}-{}", from, to)},
               .after = {*latest_[from]}}));
    }
    return true;
  }

  void add_optimizer(int stage) {
    const std::vector<TaskIndex>& reduced = last_reduction_[stage];
    add_compute(stage, "optimizer", job_.optimizer, reduced);
    if (job_.zero > 0 && !reduced.empty()) {
      add_collective(stage, "gather-parameters", TransferKind::allgather, job_.gradients);
    }
  }

  const Pipeline& job_;
  int columns_;
  std::vector<Task> tasks_;
  std::vector<std::optional<TaskIndex>> latest_;  // Each rank's last computation.
  std::map<std::tuple<int, bool, int>, std::vector<TaskIndex>> arrivals_;
  std::map<int, std::vector<TaskIndex>> last_reduction_;
};

}  // namespace

double Pipeline::task_bound() const {
  const double reducing_passes = replicas == 1 ? 0 : zero == 2 ? micro_batches : 1;
  const double per_rank =
      4.0 * micro_batches + 2 + 1.5 * reducing_passes * static_cast<double>(bucket_count(*this));
  return per_rank * stages * replicas * shards;
}

std::vector<Task> pipeline_tasks(const Pipeline& pipeline) { return PipelineBuilder(pipeline).build(); }

}  // namespace echelon
