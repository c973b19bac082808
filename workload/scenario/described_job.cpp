#include <fmt/core.h>

#include <cmath>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "workload/scenario/readers.h"

namespace echelon {

const std::vector<std::string> kDescriptionKeys = {
    "model",      "layers",   "parallel",  "batch",     "schedule",  "recompute", "compute",
    "activation", "alltoall", "gradients", "precision", "attention", "framework", "measured"};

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

/// Reads one description. Whatever it does not state outright is worked out from its `model`.
class DescriptionReader {
 public:
  DescriptionReader(const YamlField& field, const ScenarioOptions& options)
      : field_(field), layout_(options.layout) {
    if (const auto model = field.find("model")) model_ = read_model(*model, options);
  }

  Description read() && {
    read_practice();
    read_layout(field_["parallel"]);
    read_batch(field_["batch"]);
    if (const auto schedule = field_.find("schedule")) read_schedule(*schedule);
    read_layers();
    read_times(section("compute", {"forward", "backward", "optimizer", "tflops"}));
    read_activations();
    read_gradients(section("gradients", {"size", "experts", "bucket"}));
    described_.micro_batch = micro_batch_size_ * whole_batch_;
    return std::move(described_);
  }

 private:
  using Section = std::optional<YamlField>;

  Section section(const std::string& name, const std::vector<std::string>& keys) const {
    Section found = field_.find(name);
    if (found) found->allow_keys(keys);
    return found;
  }

  static std::optional<YamlField> find(const Section& section, const std::string& key) {
    return section ? section->find(key) : std::nullopt;
  }

  const ModelShape& model_for(const std::string& missing) const {
    if (!model_) field_.fail("the job needs either '" + missing + "' or a 'model' to work it out from");
    return *model_;
  }

  Bytes bytes_of(double values) const {
    if (values > 1e14) field_.fail("the model makes transfers above the limit of 200 TB");
    return Bytes{static_cast<std::uint64_t>(std::llround(values * bytes_per_value(described_.precision)))};
  }

  void read_practice() {
    if (const auto precision = field_.find("precision")) {
      described_.precision = lowercase(precision->text()) == "fp16"
                                 ? Precision::bf16
                                 : Precision(precision->choice(kPrecisionNames));
    }
    if (const auto attention = field_.find("attention"))
      described_.flash_attention = attention->choice({"standard", "flash"}) == 1;
    if (const auto framework = field_.find("framework")) described_.framework = lowercase(framework->text());
    if (const auto recompute = field_.find("recompute"))
      job_.recompute = Recompute(recompute->choice({"none", "selective", "full"}));
    if (const auto measured = field_.find("measured")) {
      described_.measured = measured->time();
      if (measured->time() == Seconds{0}) measured->fail("'measured' must be above zero");
    }
  }

  /// The replicas take the GPUs that are left.
  void change_layout(const YamlField& parallel) {
    const std::int64_t gpus = std::int64_t{job_.stages()} * job_.replicas * job_.shards;
    job_.pipeline.stages = layout_.stages.value_or(job_.stages());
    job_.shards = layout_.shards.value_or(job_.shards);
    job_.expert_shards = layout_.expert_shards.value_or(job_.expert_shards);
    if (layout_.fully_sharded) job_.zero = *layout_.fully_sharded ? 3 : job_.zero % 3;
    const std::int64_t replica = std::int64_t{job_.stages()} * job_.shards;
    if (gpus % replica != 0) parallel.fail(fmt::format("tp x pp does not divide the {} GPUs", gpus));
    job_.replicas = static_cast<int>(gpus / replica);
    if (layout_.shards && model_ && std::fmod(model_->heads, job_.shards) != 0)
      parallel.fail("tp does not divide the model's heads");
  }

  void read_layout(const YamlField& parallel) {
    parallel.allow_keys({"pp", "dp", "tp", "ep", "zero", "servers", "sequence_parallel", "split"});
    job_.pipeline.stages = count_or(parallel, "pp", 1);
    job_.replicas = count_or(parallel, "dp", 1);
    job_.shards = count_or(parallel, "tp", 1);
    job_.expert_shards = count_or(parallel, "ep", 1);
    if (const auto servers = parallel.find("servers")) job_.servers = servers->integer(0, kLargestCount);
    if (1.0 * job_.stages() * (job_.replicas + job_.servers) * job_.shards > kMostRanks)
      parallel.fail(fmt::format("pp x dp x tp is above the limit of {} ranks", kMostRanks));
    if (const auto zero = parallel.find("zero")) job_.zero = zero->integer(0, 3);
    if (const auto split = parallel.find("sequence_parallel")) job_.sequence_parallel = split->boolean();
    change_layout(parallel);
    if (model_ && model_->family == ModelShape::Family::cnn && job_.shards > 1)
      parallel.fail("a CNN goes with 'pp' and 'dp', but not with 'tp'");
    if (job_.replicas % job_.expert_shards != 0)
      parallel.fail(
          "'ep' divides the experts among data-parallel replicas, so 'dp' must be a multiple of it");
    if (model_ && std::fmod(model_->experts, job_.expert_shards) != 0)
      parallel.fail("the model's 'experts' must be a multiple of 'ep'");
    if (job_.servers > 0 && (job_.zero > 0 || job_.expert_shards > 1))
      parallel.fail("parameter servers hold all of the parameters, so they go with neither 'zero' nor 'ep'");
  }

  void read_batch(const YamlField& batch) {
    batch.allow_keys({"global", "micro"});
    micro_batch_size_ = layout_.micro_batch.value_or(count_or(batch, "micro", 1));
    const int global = batch["global"].integer(1, kLargestCount);
    const std::int64_t round = std::int64_t{micro_batch_size_} * job_.replicas;
    if (global % round != 0) {
      batch.fail(fmt::format("the global batch of {} must be a multiple of micro x dp = {}", global, round));
    }
    job_.pipeline.micro_batches = static_cast<int>(global / round);
  }

  void read_schedule(const YamlField& field) {
    using Kind = PipelineSchedule::Kind;
    const std::size_t kind = (field.is_map() ? field["kind"] : field)
                                 .choice({"gpipe", "1f1b", "interleaved", "zero-bubble", "multigrid"});
    if (kind > static_cast<std::size_t>(Kind::zero_bubble)) {
      job_.multigrid = read_multigrid(field);
      if (job_.shards > 1 || job_.expert_shards > 1 || job_.zero == 3)
        field.fail("multigrid goes with 'pp' and 'dp', but not with 'tp', 'ep' or 'zero: 3'");
      // A message carries the whole batch.
      whole_batch_ = std::exchange(job_.pipeline.micro_batches, 1);
      return;
    }
    PipelineSchedule& pipeline = job_.pipeline;
    pipeline.kind = static_cast<Kind>(kind);
    if (field.is_map()) field.allow_keys({"kind", "chunks"});
    pipeline.chunks = pipeline.kind == Kind::interleaved ? 2 : 1;
    if (field.is_map()) pipeline.chunks = count_or(field, "chunks", pipeline.chunks);
    if (pipeline.chunks > 1 && pipeline.kind != Kind::interleaved)
      field.fail("'chunks' needs 'kind: interleaved'");
    if (pipeline.chunks > 1 && pipeline.micro_batches % pipeline.stages != 0) {
      field.fail(fmt::format("interleaving needs a replica's micro-batches ({}) to be a multiple of pp = {}",
                             pipeline.micro_batches, pipeline.stages));
    }
  }

  void read_split(const YamlField& split) {
    for (const YamlField& entry : split.items()) job_.split.push_back(entry.integer(1, kLargestCount));
    const double layers = std::accumulate(job_.split.begin(), job_.split.end(), 0.0);
    if (!model_ && !field_.find("layers"))
      job_.layers = static_cast<int>(std::min<double>(layers, kLargestCount));
    if (job_.multigrid) split.fail("multigrid spreads the layers evenly; remove 'split'");
    if (std::ssize(job_.split) != job_.stages() || layers != job_.layers) {
      split.fail(fmt::format("'split' needs {} that add up to the {} layers",
                             counted(job_.stages(), "number"), job_.layers));
    }
  }

  void read_layers() {
    const double pieces = 1.0 * job_.stages() * job_.pipeline.chunks;
    if (model_ && field_.find("layers"))
      field_["layers"].fail("'model' already gives the layers; remove this");
    job_.layers = model_
                      ? static_cast<int>(model_->layers)
                      : count_or(field_, "layers", static_cast<int>(std::min<double>(pieces, kLargestCount)));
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

  void read_times(const Section& compute) {
    constexpr double kAssumedTeraflops = 150;
    if (const auto forward = find(compute, "forward")) {
      job_.forward = forward->time() * whole_batch_;
    } else {
      const auto teraflops = find(compute, "tflops");
      described_.wants_an_estimate = !teraflops;
      const double flops = model_for("compute.forward").forward_flops() * micro_batch_size_ * whole_batch_;
      job_.forward = Seconds{flops / job_.stages() / job_.shards /
                             (1e12 * (teraflops ? teraflops->number(1e-9, 1e9) : kAssumedTeraflops))};
    }
    if (job_.forward > Seconds{1e6}) field_.fail("a forward pass would take over a million seconds");
    described_.states_its_backward = find(compute, "backward").has_value();
    described_.states_its_optimizer = find(compute, "optimizer").has_value();
    if (const auto backward = find(compute, "backward")) {
      job_.backward = backward->time() * whole_batch_;
    } else if (job_.recompute == Recompute::selective) {
      const ModelShape& model = model_for("compute.backward");
      job_.backward = job_.forward * (2 + model.attention_flops() / model.forward_flops());
    } else {
      job_.backward = job_.forward * (job_.recompute == Recompute::full ? 3 : 2);
    }
    if (const auto optimizer = find(compute, "optimizer")) job_.optimizer = optimizer->time();
    if (model_) job_.attention_share = 1 - model_->feed_forward_flops() / model_->forward_flops();
  }

  void read_activations() {
    const int pieces = job_.sequence_parallel ? job_.shards : 1;
    double values = 0;  // Of one rank.
    if (const auto activation = field_.find("activation")) {
      values = static_cast<double>(activation->bytes().count) / bytes_per_value(described_.precision);
    } else if (model_ || job_.stages() > 1) {
      values = model_for("activation").activation_values() * micro_batch_size_ / pieces;
    }
    job_.activation = bytes_of(values * whole_batch_);
    job_.tensor_exchange = bytes_of(values * pieces);
    if (job_.shards > 1) bytes_of(values * pieces * job_.layers);  // A pass's exchanges are added up.
    if (const auto exchange = field_.find("alltoall")) {
      job_.expert_exchange = exchange->bytes();
    } else if (job_.expert_shards > 1) {
      job_.expert_exchange = bytes_of(values * model_for("alltoall").experts_per_token);
    }
  }

  void read_gradients(const Section& gradients) {
    const double ranks = 1.0 * job_.stages() * job_.shards;
    const double experts = model_ && job_.expert_shards > 1 ? model_->expert_parameters() : 0;
    if (const auto size = find(gradients, "size")) {
      job_.gradients = size->bytes();
    } else if (model_ || job_.replicas > 1 || job_.servers > 0) {
      job_.gradients = bytes_of((model_for("gradients.size").parameters() - experts) / ranks);
    }
    const auto of_experts = find(gradients, "experts");
    if (of_experts && job_.expert_shards == 1)
      of_experts->fail("'experts' needs 'ep'; without it, add them to 'size'");
    job_.expert_gradients = of_experts ? of_experts->bytes() : bytes_of(experts / ranks / job_.expert_shards);
    if (const auto bucket = find(gradients, "bucket")) job_.bucket = bucket->bytes();
  }

  const YamlField& field_;
  const Layout& layout_;
  Description described_;
  std::optional<ModelShape>& model_ = described_.model;
  Training& job_ = described_.training;
  int micro_batch_size_ = 1;
  int whole_batch_ = 1;  // The micro-batches in one pass.
};

}  // namespace

Description read_description(const YamlField& job, const ScenarioOptions& options) {
  return DescriptionReader(job, options).read();
}

}  // namespace echelon
