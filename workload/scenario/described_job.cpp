

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "workload/scenario/readers.h"

namespace echelon {

const std::vector<std::string> kDescriptionKeys = {
    "model",     "layers",     "parallel", "batch",     "schedule",           "recompute",
    "compute",   "activation", "alltoall", "gradients", "precision",          "attention",
    "framework", "measured",   "overlap",  "kv",        "gradient_precision", "parameter_precision"};

namespace {

/// FP16 counts as BF16.
Precision read_precision(const YamlField& field) {
  return lowercase(field.text()) == "fp16" ? Precision::bf16 : Precision(field.choice(kPrecisionNames));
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
    whole_batch_ = read_layout(field_, layout_, described_);
    read_times(section("compute", {"forward", "backward", "optimizer", "tflops"}));
    read_activations();
    read_gradients(
        section("gradients", {"size", "experts", "embedding", "bucket", "bucketed", "accumulate"}));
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

  Bytes bytes_of(double values, std::optional<double> width = {}) const {
    if (values > 1e14) field_.fail("the model makes transfers above the limit of 200 TB");
    return Bytes{static_cast<std::uint64_t>(
        std::llround(values * width.value_or(bytes_per_value(described_.precision))))};
  }

  double width_of(const std::string& key) const {
    const auto own = field_.find(key);
    const Precision precision = own ? read_precision(*own) : described_.precision;
    return own && precision == Precision::fp8 ? 1 : bytes_per_value(precision);
  }

  void read_practice() {
    if (const auto precision = field_.find("precision")) described_.precision = read_precision(*precision);
    gradient_width_ = width_of("gradient_precision");
    job_.parameter_width = width_of("parameter_precision") / gradient_width_;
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

  void read_times(const Section& compute) {
    constexpr double kAssumedTeraflops = 150;
    if (const auto forward = find(compute, "forward")) {
      job_.forward = forward->time() * whole_batch_;
    } else {
      const auto teraflops = find(compute, "tflops");
      described_.wants_an_estimate = !teraflops;
      const double flops =
          model_for("compute.forward").forward_flops() * described_.micro_batch / job_.context_shards;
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
    if (!model_) return;
    job_.attention_share = 1 - model_->feed_forward_flops() / model_->forward_flops();
    job_.scores_share = model_->attention_flops() / model_->forward_flops();
  }

  void read_activations() {
    const int pieces = job_.sequence_parallel ? job_.shards : 1;
    double values = 0;  // Of one rank.
    if (const auto activation = field_.find("activation")) {
      values = static_cast<double>(activation->bytes().count) / bytes_per_value(described_.precision);
    } else if (model_ || job_.stages() > 1) {
      values = model_for("activation").activation_values() * described_.micro_batch / whole_batch_ / pieces /
               job_.context_shards;
    }
    job_.activation = bytes_of(values * whole_batch_);
    job_.tensor_exchange = bytes_of(values * pieces);
    if (job_.shards > 1) bytes_of(values * pieces * job_.layers);  // A pass's exchanges are added up.
    if (const auto exchange = field_.find("alltoall")) {
      job_.expert_exchange = exchange->bytes();
    } else if (job_.expert_ranks() > 1) {
      job_.expert_exchange = bytes_of(values * model_for("alltoall").experts_per_token);
    }
    if (const auto exchange = field_.find("kv")) {
      job_.context_exchange = exchange->bytes();
    } else if (job_.context_shards > 1) {
      // With more shards than key heads, each shard has a copy of one.
      const ModelShape& model = model_for("kv");
      const double width = std::max(model.key_width() / job_.shards, model.head_width);
      job_.context_exchange = bytes_of(2 * width * model.sequence * described_.micro_batch);
    }
  }

  void read_gradients(const Section& gradients) {
    const double ranks = 1.0 * job_.stages() * job_.shards;
    const double experts = model_ && job_.expert_ranks() > 1 ? model_->expert_parameters() : 0;
    job_.ties_embeddings = model_ && model_->is_tied;
    if (const auto size = find(gradients, "size")) {
      job_.gradients = size->bytes();
    } else if (model_ || job_.replicas > 1 || job_.servers > 0) {
      const ModelShape& model = model_for("gradients.size");
      const double table = job_.stages() > 1 && !job_.multigrid ? model.vocabulary * model.hidden : 0;
      job_.embedding = bytes_of(table / job_.shards, gradient_width_);
      job_.gradients =
          bytes_of((model.parameters() - experts - (model.is_tied ? 1 : 2) * table) / ranks, gradient_width_);
    }
    if (const auto embedding = find(gradients, "embedding")) job_.embedding = embedding->bytes();
    const auto of_experts = find(gradients, "experts");
    if (of_experts && job_.expert_ranks() == 1)
      of_experts->fail("'experts' needs 'ep'; without it, add them to 'size'");
    job_.expert_gradients =
        of_experts ? of_experts->bytes() : bytes_of(experts / ranks / job_.expert_shards, gradient_width_);
    if (const auto bucket = find(gradients, "bucket")) job_.bucket = bucket->bytes();
    if (const auto which = find(gradients, "bucketed"))
      job_.buckets_only_the_first_piece = which->choice({"all", "first"}) == 1;
    if (const auto accumulate = find(gradients, "accumulate")) job_.accumulates = accumulate->boolean();
  }

  const YamlField& field_;
  const Layout& layout_;
  Description described_;
  std::optional<ModelShape>& model_ = described_.model;
  Training& job_ = described_.training;
  double gradient_width_ = 2;  // In bytes.
  int whole_batch_ = 1;        // The micro-batches in one pass.
};

}  // namespace

Description read_description(const YamlField& job, const ScenarioOptions& options) {
  return DescriptionReader(job, options).read();
}

}  // namespace echelon
