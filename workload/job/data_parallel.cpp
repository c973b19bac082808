#include "workload/job/data_parallel.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace echelon {
namespace {

constexpr double kRoundingOfShares = 1e-12;

int server_rank(const Training& job, int stage, int server) {
  return (job.stages() * job.replicas + stage * job.servers + server) * job.shards;
}

}  // namespace

DataParallel::DataParallel(StageWriter& stage)
    : stage_(stage),
      job_(stage.job()),
      backward_passes_(job_.pipeline.chunks),
      has_gathered_(job_.pipeline.chunks),
      before_last_gather_(job_.replicas) {
  const PipelineSchedule& pipeline = job_.pipeline;
  const int group = job_.replicas_in_a_shard_group();
  const auto add = [&](const StageWriter::Groups& groups, Bytes of_layers, Bytes embedding) {
    Parameters set{groups};
    for (int chunk = 0; chunk < pipeline.chunks; ++chunk) {
      const int piece = pipeline.piece_of(stage.stage(), chunk);
      Bytes size = scaled(of_layers, job_.weight_of(stage.stage()) * job_.chunk_share());
      if (piece == 0) size.count += embedding.count;
      const bool has_the_table = job_.ties_embeddings && pipeline.piece_of(stage.stage(), 0) == 0;
      if (piece + 1 == pipeline.pieces() && !(has_the_table && pipeline.copies() == 1))
        size.count += embedding.count;
      set.size.count += size.count;
      set.buckets.push_back(buckets_of(size, chunk));
    }
    if (set.size.count > 0 &&
        (groups.size > 1 || group < job_.replicas || job_.servers > 0 || pipeline.copies() > 1))
      parameters_.push_back(std::move(set));
  };
  add({"dp", group}, job_.gradients, job_.embedding);
  add({"expert-dp", group / job_.expert_shards, job_.expert_shards}, job_.expert_gradients, {});
}

std::vector<DataParallel::Bucket> DataParallel::buckets_of(Bytes size, int chunk) const {
  std::vector<Bucket> buckets;
  if (job_.zero == 3) {
    const int layers = job_.layers_in_a_chunk(job_.weight_of(stage_.stage()));
    for (int layer = 1; layer <= layers; ++layer)
      buckets.push_back({{size.count / layers}, 1.0 * layer / layers});
    return buckets;
  }
  const bool is_cut = job_.bucket.count > 0 && (!job_.buckets_only_the_first_piece ||
                                                job_.pipeline.piece_of(stage_.stage(), chunk) == 0);
  std::uint64_t filled = 0;
  while (is_cut && size.count - filled > job_.bucket.count) {
    filled += job_.bucket.count;
    buckets.push_back({job_.bucket, static_cast<double>(filled) / static_cast<double>(size.count)});
  }
  buckets.push_back({{size.count - filled}, 1});
  return buckets;
}

double DataParallel::bucket_bound(const Training& job) {
  if (job.replicas == 1 && job.servers == 0 && job.pipeline.copies() == 1) return 0;
  if (job.zero == 3) return 2.0 * job.layers_in_a_chunk() + 2;
  const double bytes =
      static_cast<double>(job.gradients.count + job.expert_gradients.count) * job.chunk_share() +
      2.0 * static_cast<double>(job.embedding.count);
  return 2 + (job.bucket.count == 0 ? 0 : bytes / static_cast<double>(job.bucket.count));
}

bool DataParallel::reduces_next(int chunk) {
  const bool is_last = ++backward_passes_[chunk] == job_.pipeline.micro_batches / job_.pipeline.copies();
  return is_last || (job_.zero >= 2 && !job_.accumulates);
}

bool DataParallel::gathers_next(int chunk) {
  const bool is_first = !has_gathered_[chunk];
  has_gathered_[chunk] = true;
  return is_first && (job_.overlap.parameters || job_.zero == 3);
}

std::vector<double> DataParallel::bucket_ends(int chunk, bool forward) const {
  if (parameters_.empty()) return {1};
  const std::vector<Bucket>& buckets = parameters_[0].buckets[chunk];
  std::vector<double> ends;
  for (std::size_t bucket = 0; bucket + 1 < buckets.size(); ++bucket)
    ends.push_back(forward ? 1 - buckets[buckets.size() - 2 - bucket].end : buckets[bucket].end);
  ends.push_back(1);
  return ends;
}

void DataParallel::reduce(const std::string& pass, const Part& part) {
  for (Parameters& set : parameters_) {
    const std::vector<Bucket>& buckets = set.buckets[part.chunk];
    const auto filled_by = [&](double share) {
      return std::ranges::upper_bound(buckets, share + kRoundingOfShares, {}, &Bucket::end) - buckets.begin();
    };
    for (auto bucket = filled_by(part.from), last = filled_by(part.to); bucket < last; ++bucket)
      waiting_.push_back({fmt::format("{}.{}", pass, bucket), &set, buckets[bucket].size, stage_.frontier()});
  }
  // FSDP has asked for the next layer's parameters by now, so on one communicator those go first.
  if (job_.overlap.gradients && job_.zero != 3) start_reductions();
}

void DataParallel::start_reductions() {
  const int group = job_.replicas_in_a_shard_group();
  for (Reduction& reduction : std::exchange(waiting_, {})) {
    auto& [name, set, size, after] = reduction;
    if (!job_.overlap.gradients) after = stage_.frontier();
    if (job_.servers > 0) {
      push_to_servers(reduction);
      continue;
    }
    if (set->groups.size > 1) {
      const auto kind = job_.zero == 0 ? TransferKind::allreduce : TransferKind::reducescatter;
      set->last_reduction = stage_.collective("reduce-" + name, {kind, size}, set->groups, after);
      for (int replica = 0; replica < job_.replicas; ++replica)
        after[replica] = {set->last_reduction[replica]};
    }
    if (group == job_.replicas) continue;
    set->last_reduction =
        stage_.collective("reduce-" + name, {TransferKind::allreduce, {size.count / set->groups.size}},
                          {set->groups.name + "-across", job_.replicas / group, group}, after);
  }
}

void DataParallel::gather(const std::string& name, const Part& part) {
  const StageWriter::Frontier after = std::exchange(before_last_gather_, stage_.frontier());
  for (const Parameters& set : parameters_) {
    if (set.groups.size == 1) continue;
    StageWriter::Groups groups = set.groups;
    if (job_.fsdp_communicators == 2) groups.name += "-gather";
    // A forward pass meets the buckets in reverse. FSDP's are all alike, so this serves its backward pass
    // too.
    const std::vector<Bucket>& buckets = set.buckets[part.chunk];
    const auto unneeded_by = [&](double share) {
      return std::ranges::upper_bound(buckets, 1 - share + kRoundingOfShares, {}, &Bucket::end) -
             buckets.begin();
    };
    for (auto bucket = unneeded_by(part.from), last = unneeded_by(part.to); bucket-- > last;) {
      stage_.wait_for(stage_.collective(
          job_.zero == 3 ? "gather-" + name : fmt::format("gather-{}.{}", name, bucket),
          {TransferKind::allgather, scaled(buckets[bucket].size, job_.parameter_width), "", "gathers"},
          groups, after));
    }
  }
  if (job_.overlap.gradients) start_reductions();
}

void DataParallel::push_to_servers(const Reduction& reduction) {
  const std::string& name = reduction.name;
  Push& push = pushes_.emplace_back(Push{name, {reduction.size.count / job_.servers}});
  for (int server = 0; server < job_.servers; ++server) {
    const int to = server_rank(job_, stage_.stage(), server);
    Row& row = push.to_server.emplace_back();
    for (int replica = 0; replica < job_.replicas; ++replica) {
      const int from = job_.rank_of(stage_.stage(), replica);
      row.push_back(
          stage_.add({.id = fmt::format("push-{}@{}-{}", name, from, to),
                      .ranks = {from, to},
                      .transfer = Transfer{TransferKind::send, push.share, fmt::format("push{}-{}", from, to),
                                           fmt::format("push-{}@stage{}", name, stage_.stage())},
                      .after = reduction.after[replica]}));
    }
  }
}

void DataParallel::pull_from_servers() {
  for (int server = 0; server < job_.servers; ++server) {
    const int from = server_rank(job_, stage_.stage(), server);
    std::optional<TaskIndex> update;
    for (const Push& push : pushes_) {
      Row inputs = push.to_server[server];
      if (update) inputs.push_back(*update);
      update = stage_.add({.id = fmt::format("update-{}@{}", push.name, from),
                           .ranks = {from},
                           .compute = job_.optimizer / (1.0 * job_.servers * pushes_.size()),
                           .after = std::move(inputs)});
      for (int replica = 0; replica < job_.replicas; ++replica) {
        const int to = job_.rank_of(stage_.stage(), replica);
        stage_.add({.id = fmt::format("pull-{}@{}-{}", push.name, from, to),
                    .ranks = {from, to},
                    .transfer = Transfer{TransferKind::send, scaled(push.share, job_.parameter_width),
                                         fmt::format("pull{}-{}", from, to),
                                         fmt::format("pull-{}@stage{}", push.name, stage_.stage())},
                    .after = {*update}});
      }
    }
  }
}

void DataParallel::finish_reductions() {
  start_reductions();
  for (const Parameters& set : parameters_) stage_.wait_for(set.last_reduction);
}

Bytes DataParallel::updated_gradients() const {
  Bytes size;
  for (const Parameters& set : parameters_)
    size.count += set.size.count / (job_.zero > 0 ? set.groups.size : 1);
  return size;
}

void DataParallel::update() {
  if (!pushes_.empty()) return pull_from_servers();
  stage_.compute("optimizer", job_.optimizer);
  if (job_.zero == 0 || job_.zero == 3 || job_.overlap.parameters) return;
  for (const Parameters& set : parameters_) {
    if (set.groups.size == 1) continue;
    stage_.collective("gather-parameters", {TransferKind::allgather, scaled(set.size, job_.parameter_width)},
                      set.groups, stage_.frontier());
  }
}

}  // namespace echelon
