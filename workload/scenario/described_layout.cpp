// How a described job is spread over its ranks, and the order in which they work.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "workload/scenario/readers.h"

namespace echelon {
namespace {

constexpr int kLargestCount = 1 << 24;

int count_or(const YamlField& map, const std::string& key, int fallback) {
  const auto field = map.find(key);
  return field ? field->integer(1, kLargestCount) : fallback;
}

Multigrid read_multigrid(const YamlField& field) {
  Multigrid grid;
  if (!field.is_map()) return grid;
  field.allow_keys({"kind", "levels", "coarsening", "relaxation", "fine_relaxation", "forward_iterations",
                    "backward_iterations", "skip_first_descent"});
  grid.levels = count_or(field, "levels", grid.levels);
  if (const auto factor = field.find("coarsening")) grid.coarsening = factor->integer(2, kLargestCount);
  if (const auto sweeps = field.find("relaxation"))
    grid.fine_fcf = grid.coarse_fcf = sweeps->choice({"f", "fcf"}) == 1;
  if (const auto sweeps = field.find("fine_relaxation")) grid.fine_fcf = sweeps->choice({"f", "fcf"}) == 1;
  grid.forward_iterations = count_or(field, "forward_iterations", grid.forward_iterations);
  grid.backward_iterations = count_or(field, "backward_iterations", grid.backward_iterations);
  if (const auto skip = field.find("skip_first_descent")) grid.skip_first_descent = skip->boolean();
  return grid;
}

/// As Megatron-LM spells it, innermost first. A name may be left out, and then comes last.
std::array<RankAxis, 3> read_rank_order(const YamlField& field) {
  const std::vector<std::string>& axes = kRankAxisNames;
  std::vector<std::string> names;
  for (const YamlField& entry : field.items()) {
    for (std::string& name : split(lowercase(entry.text()), '-')) names.push_back(std::move(name));
  }
  if (const auto tensor = std::ranges::find(names, "tp"); tensor != names.end()) {
    if (tensor != names.begin()) field.fail("tensor shards are neighbours, so 'order' must begin with tp");
    names.erase(tensor);
  }
  if (const auto experts = std::ranges::find(names, "ep"); experts != names.end()) {
    if (experts + 1 == names.end() || experts[1] != "dp")
      field.fail("experts are divided among neighbouring replicas, so in 'order' ep comes just before dp");
    names.erase(experts);
  }
  for (const std::string& axis : axes) {
    if (std::ranges::count(names, axis) == 0) names.insert(axis == "cp" ? names.begin() : names.end(), axis);
  }
  if (!std::ranges::is_permutation(names, axes))
    field.fail("'order' names tp, cp, dp and pp once each, like tp-cp-pp-dp");
  std::array<RankAxis, 3> order{};
  std::ranges::transform(names, order.begin(), [&](const std::string& name) {
    return static_cast<RankAxis>(std::ranges::find(axes, name) - axes.begin());
  });
  return order;
}

class LayoutReader {
 public:
  LayoutReader(const YamlField& field, const Layout& changes, Description& described)
      : field_(field), changes_(changes), described_(described) {}

  int read() && {
    read_degrees(field_["parallel"]);
    read_experts(field_["parallel"]);
    read_sharding(field_["parallel"]);
    read_batch(field_["batch"]);
    if (const auto schedule = field_.find("schedule")) read_schedule(*schedule);
    if (const auto overlap = field_.find("overlap")) read_overlap(*overlap);
    read_layers();
    described_.micro_batch *= whole_batch_;
    return whole_batch_;
  }

 private:
  /// The replicas take the GPUs that are left.
  void change_degrees(const YamlField& parallel) {
    const std::int64_t gpus = std::int64_t{job_.stages()} * job_.replicas * job_.shards;
    job_.pipeline.stages = changes_.stages.value_or(job_.stages());
    job_.shards = changes_.shards.value_or(job_.shards);
    const std::int64_t replica = std::int64_t{job_.stages()} * job_.shards;
    if (gpus % (replica * job_.context_shards) != 0)
      parallel.fail(
          fmt::format("tp x pp{} does not divide the {} GPUs", job_.context_shards > 1 ? " x cp" : "", gpus));
    job_.replicas = static_cast<int>(gpus / replica);
    if (changes_.shards && model_ && std::fmod(model_->heads, job_.shards) != 0)
      parallel.fail("tp does not divide the model's heads");
  }

  void read_degrees(const YamlField& parallel) {
    parallel.allow_keys({"pp", "dp", "tp", "cp", "ep", "etp", "zero", "shard", "reshard",
                         "fsdp_communicators", "servers", "sequence_parallel", "split", "order"});
    job_.pipeline.stages = count_or(parallel, "pp", 1);
    job_.shards = count_or(parallel, "tp", 1);
    job_.context_shards = count_or(parallel, "cp", 1);
    if (const auto servers = parallel.find("servers")) job_.servers = servers->integer(0, kLargestCount);
    const double replicas = 1.0 * count_or(parallel, "dp", 1) * job_.context_shards;
    if (job_.stages() * (replicas + job_.servers) * job_.shards > kMostRanks)
      parallel.fail(fmt::format("pp x dp x cp x tp is above the limit of {} ranks", kMostRanks));
    job_.replicas = static_cast<int>(replicas);
    if (const auto split = parallel.find("sequence_parallel")) job_.sequence_parallel = split->boolean();
    if (const auto order = parallel.find("order")) job_.order = read_rank_order(*order);
    change_degrees(parallel);
    if (model_ && model_->family == ModelShape::Family::cnn && job_.shards * job_.context_shards > 1)
      parallel.fail("a CNN goes with 'pp' and 'dp', but not with 'tp' or 'cp'");
  }

  void read_experts(const YamlField& parallel) {
    const int ranks = changes_.expert_shards.value_or(count_or(parallel, "ep", 1));
    const int splits = count_or(parallel, "etp", job_.shards);
    if (splits != 1 && splits != job_.shards) parallel["etp"].fail("'etp' must be 1, or the same as 'tp'");
    job_.whole_experts = splits < job_.shards;
    if (job_.whole_experts && (ranks % job_.shards != 0 || !job_.sequence_parallel))
      parallel.fail(
          "with 'etp: 1' each tensor shard sends its own tokens to experts, so 'ep' must be a multiple "
          "of 'tp', and 'sequence_parallel' true");
    job_.expert_shards = job_.whole_experts ? ranks / job_.shards : ranks;
    if (job_.replicas % job_.expert_shards != 0)
      parallel.fail(
          "'ep' divides the experts among data-parallel replicas, so 'dp' must be a multiple of it" +
          std::string(job_.shards > 1 && !job_.whole_experts
                          ? "; if it takes in the tensor shards too, add 'etp: 1'"
                          : ""));
    if (model_ && std::fmod(model_->experts, ranks) != 0)
      parallel.fail("the model's 'experts' must be a multiple of 'ep'");
  }

  void read_sharding(const YamlField& parallel) {
    const auto zero = parallel.find("zero");
    const auto group = parallel.find("shard");
    job_.zero = zero ? zero->integer(0, 3) : group ? 3 : 0;
    if (changes_.fully_sharded) job_.zero = *changes_.fully_sharded ? 3 : job_.zero % 3;
    if (job_.servers > 0 && (job_.zero > 0 || job_.expert_ranks() > 1))
      parallel.fail("parameter servers hold all of the parameters, so they go with neither 'zero' nor 'ep'");
    if (group && (job_.zero > 0 || !changes_.fully_sharded)) {
      job_.shard_group = group->integer(1, kLargestCount);
      if (job_.zero == 0) group->fail("with 'zero: 0' nothing is sharded; remove one of 'zero' and 'shard'");
      if (job_.replicas % job_.shard_group != 0 || job_.shard_group % job_.expert_shards != 0)
        group->fail(
            fmt::format("'shard' must divide dp x cp = {}, and hold whole groups of 'ep'", job_.replicas));
    }
    if (const auto reshard = parallel.find("reshard")) job_.reshards = reshard->boolean();
    if (const auto count = parallel.find("fsdp_communicators"))
      job_.fsdp_communicators = count->integer(1, 2);
  }

  void read_batch(const YamlField& batch) {
    batch.allow_keys({"global", "micro"});
    described_.micro_batch = changes_.micro_batch.value_or(count_or(batch, "micro", 1));
    const int global = batch["global"].integer(1, kLargestCount);
    const std::int64_t round = std::int64_t{described_.micro_batch} * job_.replicas / job_.context_shards;
    if (global % round != 0) {
      batch.fail(fmt::format("the global batch of {} must be a multiple of micro x dp = {}", global, round));
    }
    job_.pipeline.micro_batches = static_cast<int>(global / round);
  }

  void read_schedule(const YamlField& field) {
    using Kind = PipelineSchedule::Kind;
    const std::size_t kind =
        (field.is_map() ? field["kind"] : field)
            .choice({"gpipe", "1f1b", "interleaved", "zero-bubble", "dualpipe", "dualpipe-v", "multigrid"});
    if (kind > static_cast<std::size_t>(Kind::dualpipe_v)) {
      job_.multigrid = read_multigrid(field);
      if (job_.shards * job_.context_shards * job_.expert_shards > 1 || job_.zero == 3)
        field.fail("multigrid goes with 'pp' and 'dp', but not with 'tp', 'cp', 'ep' or 'zero: 3'");
      // A message carries the whole batch.
      whole_batch_ = std::exchange(job_.pipeline.micro_batches, 1);
      return;
    }
    PipelineSchedule& pipeline = job_.pipeline;
    pipeline.kind = static_cast<Kind>(kind);
    if (field.is_map()) field.allow_keys({"kind", "chunks"});
    const int usual = pipeline.kind == Kind::interleaved || pipeline.is_dual() ? 2 : 1;
    pipeline.chunks = field.is_map() ? count_or(field, "chunks", usual) : usual;
    if (pipeline.chunks != usual && pipeline.kind != Kind::interleaved)
      field.fail("'chunks' needs 'kind: interleaved'");
    if (pipeline.is_dual()) {
      pipeline.joins_passes = job_.expert_ranks() > 1;
      if (pipeline.stages % pipeline.copies() != 0 || pipeline.micro_batches % pipeline.copies() != 0 ||
          job_.servers > 0)
        field.fail(
            "dualpipe needs an even 'pp', an even number of micro-batches for a replica, and no 'servers'");
      if (pipeline.micro_batches < 2 * pipeline.stages)
        field.fail(
            fmt::format("this schedule needs a replica's micro-batches ({}) to be at least 2 x pp = {}",
                        pipeline.micro_batches, 2 * pipeline.stages));
    } else if (pipeline.chunks > 1 && pipeline.micro_batches % pipeline.stages != 0) {
      field.fail(fmt::format("interleaving needs a replica's micro-batches ({}) to be a multiple of pp = {}",
                             pipeline.micro_batches, pipeline.stages));
    }
  }

  void read_overlap(const YamlField& field) {
    using Kind = PipelineSchedule::Kind;
    field.allow_keys({"tp", "cp", "ep", "gradients", "parameters"});
    if (job_.multigrid) field.fail("multigrid has an order of its own; remove 'overlap'");
    Overlap& overlap = job_.overlap;
    if (const auto tensor = field.find("tp")) overlap.tensor = tensor->boolean();
    if (const auto context = field.find("cp")) overlap.context = context->boolean();
    if (const auto gradients = field.find("gradients")) overlap.gradients = gradients->boolean();
    if (const auto parameters = field.find("parameters")) {
      if (job_.zero == 3 && !parameters->boolean() && !changes_.fully_sharded)
        parameters->fail("FSDP always gathers a layer ahead; remove 'parameters'");
      overlap.parameters = parameters->boolean() && job_.zero % 3 != 0;
    }
    if (const auto experts = field.find("ep")) {
      job_.pipeline.joins_passes = experts->boolean() && job_.expert_ranks() > 1;
      if (job_.pipeline.joins_passes &&
          (job_.pipeline.kind == Kind::gpipe || job_.pipeline.kind == Kind::zero_bubble))
        experts->fail("experts' exchanges overlap under 1f1b, interleaved, dualpipe and dualpipe-v only");
    }
  }

  void read_split(const YamlField& split) {
    for (const YamlField& entry : split.items()) job_.split.push_back(entry.integer(1, kLargestCount));
    const double layers = std::accumulate(job_.split.begin(), job_.split.end(), 0.0);
    if (!model_ && !field_.find("layers"))
      job_.layers = static_cast<int>(std::min<double>(layers, kLargestCount));
    if (job_.multigrid || job_.pipeline.copies() > 1)
      split.fail(std::string(job_.multigrid ? "multigrid" : "dualpipe") +
                 " spreads the layers evenly; remove 'split'");
    if (std::ssize(job_.split) != job_.stages() || layers != job_.layers) {
      split.fail(fmt::format("'split' needs {} that add up to the {} layers",
                             counted(job_.stages(), "number"), job_.layers));
    }
  }

  void read_layers() {
    const double pieces = 1.0 * job_.stages() * job_.pipeline.chunks;
    if (pieces > kLargestCount)
      field_["schedule"].fail(fmt::format("pp x chunks is above the limit of {}", kLargestCount));
    if (model_ && field_.find("layers"))
      field_["layers"].fail("'model' already gives the layers; remove this");
    job_.layers =
        model_ ? static_cast<int>(model_->layers) : count_or(field_, "layers", job_.pipeline.pieces());
    if (model_) job_.dense_layers = model_->dense_layers;
    if (job_.layers < job_.stages())
      field_["parallel"].fail(fmt::format("{} layers are too few for pp = {}", job_.layers, job_.stages()));
    if (const auto split = field_["parallel"].find("split")) read_split(*split);
    if (!job_.multigrid) return;
    if (std::pow(job_.multigrid->coarsening, job_.multigrid->levels - 1) > job_.layers) {
      field_["schedule"].fail(
          fmt::format("{} layers are too few: multigrid needs coarsening^(levels - 1)", job_.layers));
    }
  }

  const YamlField& field_;
  const Layout& changes_;
  Description& described_;
  const std::optional<ModelShape>& model_ = described_.model;
  Training& job_ = described_.training;
  int whole_batch_ = 1;
};

}  // namespace

int read_layout(const YamlField& job, const Layout& changes, Description& described) {
  return LayoutReader(job, changes, described).read();
}

}  // namespace echelon
