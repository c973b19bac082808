#include <fmt/core.h>

#include <cmath>

#include "scheduler/job/pipeline.h"
#include "scheduler/job/transformer.h"
#include "scheduler/scenario/readers.h"

namespace echelon {

const std::vector<std::string> kDescriptionKeys = {"model",     "parallel", "batch",      "schedule",
                                                   "recompute", "compute",  "activation", "gradients"};

namespace {

constexpr int kLargestCount = 1 << 24;

int count_or(const YamlField& map, const std::string& key, int fallback) {
  const auto field = map.find(key);
  return field ? field->integer(1, kLargestCount) : fallback;
}

Transformer read_model(const YamlField& field) {
  field.allow_keys({"layers", "hidden", "heads", "seq", "vocab"});
  count_or(field, "heads", 1);  // Checked, though neither sizes nor FLOPs depend on it.
  const auto required = [&](const char* key) {
    return static_cast<double>(field[key].integer(1, kLargestCount));
  };
  return {required("layers"), required("hidden"), required("seq"),
          static_cast<double>(count_or(field, "vocab", 0))};
}

PipelineSchedule read_schedule(const YamlField& field) {
  if (field.is_map()) field.allow_keys({"kind"});
  return static_cast<PipelineSchedule>((field.is_map() ? field["kind"] : field).choice({"gpipe", "1f1b"}));
}

/// Reads one description. Whatever it does not state outright is worked out from its `model`.
class DescriptionReader {
 public:
  explicit DescriptionReader(const YamlField& job) : job_(job) {
    if (const auto model = job.find("model")) model_ = read_model(*model);
  }

  Pipeline read() && {
    read_layout(job_["parallel"]);
    read_batch(job_["batch"]);
    if (const auto schedule = job_.find("schedule")) pipeline_.schedule = read_schedule(*schedule);
    read_times(section("compute", {"forward", "backward", "optimizer", "tflops"}));
    read_sizes(section("gradients", {"size", "bucket"}));
    return pipeline_;
  }

 private:
  using Section = std::optional<YamlField>;

  Section section(const std::string& name, const std::vector<std::string>& keys) const {
    Section found = job_.find(name);
    if (found) found->allow_keys(keys);
    return found;
  }

  static std::optional<YamlField> find(const Section& section, const std::string& key) {
    return section ? section->find(key) : std::nullopt;
  }

  const Transformer& model_for(const std::string& missing) const {
    if (!model_) job_.fail("the job needs either '" + missing + "' or a 'model' to work it out from");
    return *model_;
  }

  Bytes bytes_of(double values) const {
    if (values > 1e14) job_.fail("the model makes transfers above the limit of 200 TB");
    return Bytes{static_cast<std::uint64_t>(std::llround(values * Transformer::kBytesPerValue))};
  }

  void read_layout(const YamlField& parallel) {
    parallel.allow_keys({"pp", "dp", "tp", "zero", "sequence_parallel"});
    pipeline_.stages = count_or(parallel, "pp", 1);
    pipeline_.replicas = count_or(parallel, "dp", 1);
    pipeline_.shards = count_or(parallel, "tp", 1);
    if (1.0 * pipeline_.stages * pipeline_.replicas * pipeline_.shards > JobGraph::kMostRanks) {
      parallel.fail(fmt::format("pp x dp x tp is above the limit of {} ranks", JobGraph::kMostRanks));
    }
    if (const auto zero = parallel.find("zero")) pipeline_.zero = zero->integer(0, 2);
    if (const auto split = parallel.find("sequence_parallel")) sequence_parallel_ = split->boolean();
  }

  void read_batch(const YamlField& batch) {
    batch.allow_keys({"global", "micro"});
    micro_batch_size_ = count_or(batch, "micro", 1);
    const int global = batch["global"].integer(1, kLargestCount);
    const std::int64_t round = std::int64_t{micro_batch_size_} * pipeline_.replicas;
    if (global % round != 0) {
      batch.fail(fmt::format("the global batch of {} must be a multiple of micro x dp = {}", global, round));
    }
    pipeline_.micro_batches = static_cast<int>(global / round);
  }

  void read_times(const Section& compute) {
    constexpr double kAssumedTeraflops = 150;
    if (const auto forward = find(compute, "forward")) {
      pipeline_.forward = forward->time();
    } else {
      const auto teraflops = find(compute, "tflops");
      const double flops = model_for("compute.forward").forward_flops() * micro_batch_size_;
      pipeline_.forward = Seconds{flops / pipeline_.stages / pipeline_.shards /
                                  (1e12 * (teraflops ? teraflops->positive_number() : kAssumedTeraflops))};
      if (pipeline_.forward > Seconds{1e6}) job_.fail("a forward pass would take over a million seconds");
    }
    const auto recompute = job_.find("recompute");
    const std::size_t level = recompute ? recompute->choice({"none", "selective", "full"}) : 0;
    if (const auto backward = find(compute, "backward")) {
      pipeline_.backward = backward->time();
    } else if (level == 1) {
      const Transformer& model = model_for("compute.backward");
      pipeline_.backward = pipeline_.forward * (2 + model.attention_flops() / model.forward_flops());
    } else {
      pipeline_.backward = pipeline_.forward * (level == 2 ? 3 : 2);
    }
    if (const auto optimizer = find(compute, "optimizer")) pipeline_.optimizer = optimizer->time();
  }

  void read_sizes(const Section& gradients) {
    if (const auto activation = job_.find("activation")) {
      pipeline_.activation = activation->bytes();
    } else if (pipeline_.stages > 1) {
      pipeline_.activation = bytes_of(model_for("activation").activation_values() * micro_batch_size_ /
                                      (sequence_parallel_ ? pipeline_.shards : 1));
    }
    if (const auto size = find(gradients, "size")) {
      pipeline_.gradients = size->bytes();
    } else if (pipeline_.replicas > 1) {
      pipeline_.gradients =
          bytes_of(model_for("gradients.size").parameters() / pipeline_.stages / pipeline_.shards);
    }
    if (const auto bucket = find(gradients, "bucket")) pipeline_.bucket = bucket->bytes();
  }

  const YamlField& job_;
  std::optional<Transformer> model_;
  Pipeline pipeline_;
  int micro_batch_size_ = 1;
  bool sequence_parallel_ = false;
};

}  // namespace

JobGraph read_described_job(const YamlField& job) {
  const Pipeline pipeline = DescriptionReader(job).read();
  if (pipeline.task_bound() > JobGraph::kMostTasks) {
    job.fail(
        fmt::format("the job would have about {:.3g} tasks, above the limit of {}; use larger buckets, or "
                    "fewer micro-batches or ranks",
                    pipeline.task_bound(), JobGraph::kMostTasks));
  }
  return {pipeline_tasks(pipeline), pipeline.rank_count(), job.where().file};
}

}  // namespace echelon
