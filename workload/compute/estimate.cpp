#include "workload/compute/estimate.h"

#include <algorithm>
#include <cmath>

#include "workload/compute/layer_work.h"

namespace echelon {
namespace {

/// The GPU waits for the host if that takes longer to launch the kernels; near that point, now and then.
double with_launches(const Work& work, double exchanges, const TimeConstants& constants) {
  constexpr double kSharpness = 8;
  const double device = work.seconds + exchanges;
  const double host = work.kernels * constants.launch_us * 1e-6;
  const double most = std::max(device, host);
  return most * std::pow(1 + std::pow(std::min(device, host) / most, kSharpness), 1 / kSharpness) - exchanges;
}

double family_factor(const ModelShape& model, const TimeConstants& constants) {
  if (model.family == ModelShape::Family::cnn) return constants.cnn;
  if (model.experts > 1) return constants.experts;
  return model.family == ModelShape::Family::encoder ? constants.encoder : 1;
}

/// What one layer keeps for its backward pass, in 16-bit values for each token.
double kept_by_a_layer(const Description& job, const Gpu& gpu) {
  const ModelShape& model = *job.model;
  const Training& layout = job.training;
  if (model.family == ModelShape::Family::cnn) return 2 * model.activation_values();
  const bool keeps_scores = !uses_flash_attention(job, gpu) && layout.recompute != Recompute::selective;
  const double sharded = 2 * (model.query_width() + model.key_width()) +
                         (model.is_gated ? 3 : 2) * model.active_width() +
                         (keeps_scores ? 2.5 * model.heads * model.sequence : 0);
  return 5 * model.hidden / (layout.sequence_parallel ? layout.shards : 1) + sharded / layout.shards;
}

/// In whole micro-batches through all of the stage's layers.
double most_in_flight(const PipelineSchedule& pipeline, int stage) {
  return std::min<double>(pipeline.micro_batches,
                          1.0 * pipeline.most_in_flight(stage) * pipeline.stages / pipeline.pieces());
}

}  // namespace

Seconds exchange_time(const Training& job, const Topology& topology, const std::vector<GpuIndex>& placement) {
  const HostShape& host = topology.host_of(placement[0]).shape;
  if (job.shards == 1 || job.tensor_exchange.count == 0 || (job.shards_share_a_host && !host.nvlink))
    return {};
  Wire wire = host.nvlink.value_or(Wire{});
  if (!job.shards_share_a_host) {
    const NodeIndex nic = topology.nic_of(placement[0]);
    const auto link = std::ranges::find_if(
        topology.links(), [&](const Link& one) { return one.from == nic && !one.inside_host; });
    if (link == topology.links().end()) return {};
    wire = {{link->rate.bits_per_second * host.nics}, link->latency};
  }
  return topology.rules.launch +
         2.0 * (job.shards - 1) * (wire.latency + job.tensor_exchange / wire.rate / job.shards);
}

void estimate_times(Description& job, const Gpu& gpu, const TimeConstants& constants, Seconds exchange) {
  Training& training = job.training;
  const ModelWork work = work_of(job, gpu, constants);
  // Ranks work in step, and so at the pace of the slowest of them.
  const double factor = family_factor(*job.model, constants) *
                        (1 + constants.spread * std::sqrt(2 * std::log(training.rank_count())));
  const double layers = 1.0 * training.layers / training.stages();
  training.exposed_in_a_host = training.overlap.tensor ? 1 : constants.exposed;
  const double exposed = training.shards_share_a_host ? training.exposed_in_a_host : 1;
  const double exchanges = training.overlap.tensor.value_or(false) ? 0 : 2 * exchange.count() * exposed;
  training.forward = Seconds{factor * layers * with_launches(work.layer.forward, exchanges, constants)};
  training.head_forward = Seconds{factor * work.head.forward.seconds};
  if (!job.states_its_backward) {
    const double again = training.recompute == Recompute::full ? 2 : 1;
    training.backward =
        Seconds{factor * layers * with_launches(work.layer.backward, again * exchanges, constants)};
    training.head_backward = Seconds{factor * work.head.backward.seconds};
  }
  if (!job.states_its_optimizer) training.optimizer = Seconds{work.optimizer.seconds};
}

void estimate_times(Description& job, GpuCatalogue& catalogue, const Topology& topology,
                    const Hardware& hardware, const std::vector<GpuIndex>& placement) {
  const Gpu& gpu = catalogue.gpu_of(topology.host_of(placement[0]).shape, hardware);
  estimate_times(job, gpu, catalogue.times_for(gpu, hardware, job).value_or(TimeConstants{}),
                 exchange_time(job.training, topology, placement));
}

Activity activity_of(const Description& job, const Gpu& gpu, const TimeConstants& constants) {
  const ModelWork work = work_of(job, gpu, constants);
  const Passes passes = job.model->layers * work.layer + work.head;
  const Work all = passes.forward + passes.backward;
  const double seconds = with_launches(all, 0, constants);
  // Kernels that wait for memory also go through the caches, which run on the same clock.
  return {all.flops / gpu.peak(job.precision) / seconds,
          all.bytes / gpu.bandwidth.bytes_per_second() / seconds,
          (all.arithmetic_seconds + all.seconds) / 2 / seconds};
}

Bytes memory_of(const Description& job, const Gpu& gpu, int stage) {
  const ModelShape& model = *job.model;
  const Training& layout = job.training;
  const double value = bytes_per_value(job.precision);
  const double own = parameters_of_a_rank(job);
  const double updated = parameters_updated(job);
  const double adam = value == 2 ? 12 : 8;  // Two moments, and 32-bit weights unless it has those already.
  const double state = value * (layout.zero == 3 ? updated : own) +
                       value * (layout.zero >= 2 ? updated : own) + adam * updated;

  const double tokens = job.tokens();
  const double layers =
      layout.weight_of(stage) * layout.layers / layout.stages() * most_in_flight(layout.pipeline, stage);
  const double input =
      model.activation_values() / model.sequence / (layout.sequence_parallel ? layout.shards : 1);
  const double layer = kept_by_a_layer(job, gpu);
  const double kept = layout.recompute == Recompute::full ? layers * input + layer : layers * layer;
  const double logits = stage + 1 == layout.stages() ? 4 * model.vocabulary / layout.shards : 0;
  return {static_cast<std::uint64_t>(
      std::min(layout.weight_of(stage) * state + tokens * (value * kept + logits), 1e18))};
}

}  // namespace echelon
