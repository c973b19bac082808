#include "workload/job/training.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <numeric>
#include <tuple>

#include "workload/job/data_parallel.h"
#include "workload/job/multigrid.h"

namespace echelon {
namespace {

using Pass = PipelineSchedule::Pass;
using Work = Pass::Work;

bool has_tensor_traffic(const Training& job) { return job.shards > 1 && job.tensor_exchange.count > 0; }
bool splits_backward(const Training& job) { return job.pipeline.kind == PipelineSchedule::Kind::zero_bubble; }

/// Lays out one pass of one stage: its computation, and the traffic inside and between its layers.
class PassWriter {
 public:
  PassWriter(StageWriter& stage, DataParallel& replicas, const Pass& pass)
      : stage_(stage), replicas_(replicas), job_(stage.job()), pass_(pass) {
    const char* work = pass.work == Work::forward ? "fwd" : pass.work == Work::backward ? "bwd" : "wgt";
    name_ = work + std::to_string(pass.micro_batch);
    if (job_.pipeline.chunks > 1) name_ += "c" + std::to_string(pass.chunk);
    time_ = own_part(job_.forward, job_.backward) * weight_ / job_.pipeline.chunks;
    if (stage.stage() + 1 == job_.stages() && pass.chunk + 1 == job_.pipeline.chunks)
      head_ = own_part(job_.head_forward, job_.head_backward);
    reduces_ = pass.work == (splits_backward(job_) ? Work::weights : Work::backward) &&
               (job_.zero >= 2 || pass.micro_batch + 1 == job_.pipeline.micro_batches);
  }

  const std::string& name() const { return name_; }

  void write() {
    const bool by_layer = job_.has_layer_traffic() && (pass_.work != Work::weights || job_.zero == 3);
    std::vector<double> ends = reduces_ ? replicas_.bucket_ends() : std::vector{1.0};
    if (by_layer) {
      ends.resize(job_.layers_in_a_chunk(weight_));
      for (std::size_t layer = 0; layer < ends.size(); ++layer) ends[layer] = (layer + 1.0) / ends.size();
    }
    for (std::size_t piece = 0; piece < ends.size(); ++piece) {
      const double from = piece == 0 ? 0 : ends[piece - 1];
      const std::string name = ends.size() == 1 ? name_ : fmt::format("{}.{}", name_, piece);
      const double share = ends[piece] - from;
      const bool has_the_head = piece == (pass_.work == Work::forward ? ends.size() - 1 : 0);
      const Seconds time = time_ * share + (has_the_head ? head_ : Seconds{0});
      by_layer ? write_layer(name, share, time, has_experts(from + share / 2))
               : write_layers(name, share, time);
      if (reduces_) replicas_.reduce(name_, from, ends[piece]);
    }
  }

 private:
  bool exchanges() const { return pass_.work != Work::weights; }
  /// The forward pass's exchanges are repeated with it.
  bool recomputes() const { return pass_.work == Work::backward && job_.recompute == Recompute::full; }
  double layers_in(double share) const {
    return share * weight_ * job_.layers / job_.stages() / job_.pipeline.chunks;
  }
  Seconds own_part(Seconds forward, Seconds backward) const {
    // The weights' gradients cost about one forward pass.
    const Seconds weights = splits_backward(job_) ? std::min(forward, backward / 2) : Seconds{0};
    return pass_.work == Work::forward ? forward : pass_.work == Work::weights ? weights : backward - weights;
  }
  Bytes tensor_exchanges(double count) const {
    return scaled(job_.tensor_exchange, count * (job_.shards_share_a_host ? job_.exposed_in_a_host : 1));
  }
  static Bytes scaled(Bytes size, double factor) {
    return {static_cast<std::uint64_t>(std::llround(static_cast<double>(size.count) * factor))};
  }

  /// Nothing else waits for these layers one by one, so their exchanges over NVLink become one task.
  void write_layers(const std::string& name, double share, Seconds time) {
    stage_.compute(name, time);
    if (!has_tensor_traffic(job_) || !exchanges()) return;
    const double count = (recomputes() ? 4 : 2) * layers_in(share);
    stage_.among_shards("tp-" + name, TransferKind::allreduce, tensor_exchanges(count),
                        std::max(1, static_cast<int>(std::lround(count))));
  }

  /// For the layer at that share of the pass.
  bool has_experts(double share) const {
    if (job_.dense_layers.empty()) return job_.expert_shards > 1;
    const double earlier_stages =
        job_.split.empty() ? 1.0 * stage_.stage() * job_.layers / job_.stages()
                           : std::accumulate(job_.split.begin(), job_.split.begin() + stage_.stage(), 0.0);
    const double layer = (1.0 * pass_.chunk * job_.layers + earlier_stages) / job_.pipeline.chunks +
                         layers_in(pass_.work == Work::forward ? share : 1 - share);
    return job_.expert_shards > 1 && !std::ranges::binary_search(job_.dense_layers, static_cast<int>(layer));
  }

  void write_layer(const std::string& name, double share, Seconds time, bool experts) {
    if (job_.zero == 3 && exchanges()) replicas_.gather_layer(name, "gathers");
    if (!exchanges() || (!experts && job_.shards_share_a_host)) return write_layers(name, share, time);
    const auto write_forward = [&](const std::string& prefix, Seconds whole) {
      write_block(prefix + "a", whole * job_.attention_share, false);
      write_block(prefix + "m", whole * (1 - job_.attention_share), experts);
    };
    if (pass_.work == Work::forward) return write_forward(name, time);
    if (recomputes()) {
      const Seconds again = time / (splits_backward(job_) ? 2 : 3);
      write_forward(name + "r", again);
      time -= again;
    }
    write_block(name + "m", time * (1 - job_.attention_share), experts);
    write_block(name + "a", time * job_.attention_share, false);
  }

  void write_block(const std::string& name, Seconds time, bool experts) {
    const bool tensor = has_tensor_traffic(job_);
    const auto exchange_tokens = [&](const std::string& verb) {
      stage_.wait_for(stage_.collective(verb + name, {TransferKind::alltoall, job_.expert_exchange},
                                        {"ep", job_.expert_shards}, stage_.frontier()));
    };
    if (experts) exchange_tokens("dispatch-");
    if (tensor && job_.sequence_parallel)
      stage_.among_shards("sp-" + name, TransferKind::allgather, tensor_exchanges(1));
    stage_.compute(name, time);
    if (tensor) {
      stage_.among_shards("tp-" + name,
                          job_.sequence_parallel ? TransferKind::reducescatter : TransferKind::allreduce,
                          tensor_exchanges(1));
    }
    if (experts) exchange_tokens("combine-");
  }

  StageWriter& stage_;
  DataParallel& replicas_;
  const Training& job_;
  Pass pass_;
  std::string name_;
  double weight_ = job_.weight_of(stage_.stage());
  Seconds time_;
  Seconds head_{0};
  bool reduces_;
};

/// Adds each stage's passes as their inputs appear, so that the result reads in running order.
class PipelineBuilder {
 public:
  explicit PipelineBuilder(const Training& job) : job_(job) {
    for (int stage = 0; stage < job.stages(); ++stage)
      replicas_.emplace_back(stages_.emplace_back(job, stage, tasks_));
  }

  std::vector<Task> build() && {
    tasks_.reserve(static_cast<std::size_t>(job_.task_bound()));
    std::vector<std::vector<Pass>> remaining;
    for (int stage = 0; stage < job_.stages(); ++stage) {
      remaining.push_back(job_.pipeline.passes_of(stage));
      std::reverse(remaining.back().begin(), remaining.back().end());
    }
    for (bool added = true; added;) {
      added = false;
      for (int stage = 0; stage < job_.stages(); ++stage) {
        auto& passes = remaining[stage];
        if (passes.empty() || !add_pass(stage, passes.back())) continue;
        added = true;
        passes.pop_back();
        if (passes.empty()) replicas_[stage].finish();
      }
    }
    return std::move(tasks_);
  }

 private:
  /// False while the pass's input has not been sent.
  bool add_pass(int stage, const Pass& pass) {
    const int place = pass.chunk * job_.stages() + stage;
    const int step = pass.work == Work::forward ? 1 : -1;
    const auto is_peer = [&](int other) {
      return pass.work != Work::weights && job_.stages() > 1 && other >= 0 &&
             other < job_.stages() * job_.pipeline.chunks;
    };
    if (is_peer(place - step)) {
      const auto arrived = arrivals_.extract({place, pass.work, pass.micro_batch});
      if (!arrived) return false;
      stages_[stage].wait_for(arrived.mapped());
    }
    PassWriter writer(stages_[stage], replicas_[stage], pass);
    writer.write();
    if (is_peer(place + step)) {
      // Two interleaved stages send both ways to one peer, and neither way may queue behind the other.
      const bool own_channel = step < 0 && job_.stages() == 2 && job_.pipeline.chunks > 1;
      arrivals_[{place + step, pass.work, pass.micro_batch}] =
          stages_[stage].send("send-" + writer.name(), (place + step) % job_.stages(), job_.activation,
                              own_channel ? "pp-back" : "pp");
    }
    return true;
  }

  const Training& job_;
  std::vector<Task> tasks_;
  std::deque<StageWriter> stages_;
  std::deque<DataParallel> replicas_;
  std::map<std::tuple<int, Work, int>, Row> arrivals_;
};

}  // namespace

bool Training::has_layer_traffic() const {
  return expert_shards > 1 || (zero == 3 && replicas > 1) ||
         (has_tensor_traffic(*this) && !shards_share_a_host);
}

int Training::layers_in_a_chunk(double weight) const {
  return std::max(1, static_cast<int>(std::lround(weight * layers / stages() / pipeline.chunks)));
}

double Training::task_bound() const {
  const double buckets = DataParallel::bucket_bound(*this);
  if (multigrid) return multigrid_task_bound(*this) + buckets * (2 + 3.0 * servers) * stages() * replicas;
  const double tensor = !has_tensor_traffic(*this) ? 0 : sequence_parallel && has_layer_traffic() ? 2 : 1;
  const double blocks = expert_shards > 1 || !shards_share_a_host ? 2 : 1;
  const double exchanges =
      (expert_shards > 1 ? 2.0 / expert_shards : 0) + (zero == 3 ? (1.0 + expert_shards) / replicas : 0);
  const double steps =
      has_layer_traffic() ? layers_in_a_chunk() * (blocks * (1 + tensor) + exchanges) : 1 + tensor;
  const bool repeats_blocks = blocks > 1 && recompute == Recompute::full;
  const double passes =
      1.0 * pipeline.micro_batches * ((splits_backward(*this) ? 3 : 2) + (repeats_blocks ? 1 : 0));
  const double reducing_passes = zero >= 2 ? pipeline.micro_batches : 1;
  const double per_bucket = (zero == 3 ? 0 : 1 + tensor) + 1.0 * expert_shards / replicas + 3.0 * servers;
  return ((passes * (steps + 1) + reducing_passes * buckets * per_bucket) * pipeline.chunks + 3) * stages() *
         replicas;
}

std::vector<Task> training_tasks(const Training& job) {
  return job.multigrid ? multigrid_tasks(job) : PipelineBuilder(job).build();
}

}  // namespace echelon
