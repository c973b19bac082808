#include "workload/job/data_parallel.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace echelon {
namespace {

std::vector<Bytes> buckets_of(const Training& job, Bytes size, double weight) {
  const std::uint64_t chunk = size.count / job.pipeline.chunks;
  if (job.zero == 3) {
    const int layers = job.layers_in_a_chunk(weight);
    return std::vector<Bytes>(layers, {chunk / layers});
  }
  if (job.bucket.count == 0 || job.bucket.count >= chunk) return {{chunk}};
  std::vector<Bytes> buckets(chunk / job.bucket.count, job.bucket);
  if (chunk % job.bucket.count > 0) buckets.push_back({chunk % job.bucket.count});
  return buckets;
}

/// Every bucket but the last has the size of the first.
double end_of(const std::vector<Bytes>& buckets, std::size_t bucket) {
  if (bucket + 1 == buckets.size() || buckets[0].count == 0) return 1;
  const std::uint64_t total = buckets[0].count * (buckets.size() - 1) + buckets.back().count;
  return static_cast<double>(buckets[0].count * (bucket + 1)) / static_cast<double>(total);
}

int server_rank(const Training& job, int stage, int server) {
  return job.rank_of(job.stages(), 0) + (stage * job.servers + server) * job.shards;
}

}  // namespace

DataParallel::DataParallel(StageWriter& stage)
    : stage_(stage), job_(stage.job()), before_last_layer_(job_.replicas) {
  const auto add = [&](const StageWriter::Groups& groups, Bytes size) {
    const double weight = job_.weight_of(stage.stage());
    size.count = static_cast<std::uint64_t>(weight * static_cast<double>(size.count));
    if (size.count > 0 && (groups.size > 1 || job_.servers > 0))
      parameters_.push_back({groups, size, buckets_of(job_, size, weight)});
  };
  add({"dp", job_.replicas}, job_.gradients);
  add({"expert-dp", job_.replicas / job_.expert_shards, job_.expert_shards}, job_.expert_gradients);
}

double DataParallel::bucket_bound(const Training& job) {
  if (job.replicas == 1 && job.servers == 0) return 0;
  if (job.zero == 3) return 2.0 * job.layers_in_a_chunk();
  const auto bytes = static_cast<double>(job.gradients.count + job.expert_gradients.count);
  return 2 +
         (job.bucket.count == 0 ? 0 : bytes / job.pipeline.chunks / static_cast<double>(job.bucket.count));
}

std::vector<double> DataParallel::bucket_ends() const {
  if (parameters_.empty()) return {1};
  std::vector<double> ends(parameters_[0].buckets.size());
  for (std::size_t bucket = 0; bucket < ends.size(); ++bucket)
    ends[bucket] = end_of(parameters_[0].buckets, bucket);
  return ends;
}

void DataParallel::reduce(const std::string& pass, double from, double to) {
  constexpr double kRounding = 1e-12;
  const auto kind = job_.zero == 0 ? TransferKind::allreduce : TransferKind::reducescatter;
  for (Parameters& set : parameters_) {
    const auto filled_by = [&](double share) {
      const auto first = set.buckets.begin();
      return std::partition_point(first, set.buckets.end(),
                                  [&](const Bytes& bucket) {
                                    return end_of(set.buckets, &bucket - &*first) <= share + kRounding;
                                  }) -
             first;
    };
    for (auto bucket = filled_by(from), last = filled_by(to); bucket < last; ++bucket) {
      const std::string name = fmt::format("{}.{}", pass, bucket);
      if (job_.servers > 0) {
        push_to_servers(name, set.buckets[bucket]);
      } else {
        set.last_reduction =
            stage_.collective("reduce-" + name, {kind, set.buckets[bucket]}, set.groups, stage_.frontier());
      }
    }
  }
}

void DataParallel::gather_layer(const std::string& layer, const std::string& flow) {
  const StageWriter::Frontier after = std::exchange(before_last_layer_, stage_.frontier());
  for (const Parameters& set : parameters_) {
    StageWriter::Groups groups = set.groups;
    groups.name += "-gather";
    stage_.wait_for(stage_.collective("gather-" + layer, {TransferKind::allgather, set.buckets[0], "", flow},
                                      groups, after));
  }
}

void DataParallel::push_to_servers(const std::string& name, Bytes size) {
  Push& push = pushes_.emplace_back(Push{name, {size.count / job_.servers}});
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
                      .after = stage_.frontier()[replica]}));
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
                    .transfer = Transfer{TransferKind::send, push.share, fmt::format("pull{}-{}", from, to),
                                         fmt::format("pull-{}@stage{}", push.name, stage_.stage())},
                    .after = {*update}});
      }
    }
  }
}

void DataParallel::finish() {
  if (!pushes_.empty()) return pull_from_servers();
  for (const Parameters& set : parameters_) stage_.wait_for(set.last_reduction);
  stage_.compute("optimizer", job_.optimizer);
  if (job_.zero != 1 && job_.zero != 2) return;
  for (const Parameters& set : parameters_)
    stage_.collective("gather-parameters", {TransferKind::allgather, set.size}, set.groups,
                      stage_.frontier());
}

}  // namespace echelon
