#include "power/model/cluster_power.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/power_units.h"

namespace echelon::sim {
namespace {

/// In an air-cooled host, the rear GPUs breathe what the front ones have warmed.
double inlet_of(GpuIndex gpu, const Scenario& scenario) {
  static const std::vector<double> usual = {25, 35};
  const std::vector<double>& inlets = scenario.hardware.inlets.empty() ? usual : scenario.hardware.inlets;
  const Host& host = scenario.topology.host_of(gpu);
  return inlets[(gpu - host.first_gpu) * inlets.size() / host.shape.gpus];
}

RankPower rank_on(const Gpu& gpu, const Job& job, const Hardware& hardware, GpuCatalogue& catalogue) {
  Activity activity;
  if (job.description && job.description->model) {
    activity = activity_of(*job.description, gpu,
                           catalogue.times_for(gpu, hardware, *job.description).value_or(TimeConstants{}));
  }
  RankPower rank{&gpu, catalogue.curve_for(gpu, hardware),
                 gpu.compute_watts * activity.arithmetic + gpu.memory_watts * activity.memory,
                 activity.clock_bound};
  const double limit = hardware.power_limit.value_or(gpu.limit);
  if (limit <= rank.curve.base) {
    throw InputError({job.graph.file()},
                     fmt::format("a power limit of {} is not above the {} that {} draws at rest",
                                 watts_text(limit), watts_text(rank.curve.base), gpu.name()));
  }
  rank.usual_clock = rank.clock_within(gpu.limit);
  rank.clock = rank.clock_within(limit);
  return rank;
}

void add_needs(const Description& job, JobPower& power) {
  const Training& layout = job.training;
  power.flops = 3 * job.model->forward_flops() * job.samples();
  power.tokens = job.model->sequence * job.samples();
  double fullest = -1;
  for (int stage = 0; stage < layout.stages(); ++stage) {
    for (int replica = 0; replica < layout.replicas; ++replica) {
      const Gpu& gpu = *power.ranks[layout.rank_of(stage, replica)].gpu;
      power.peak_flops += layout.shards * gpu.peak(job.precision);
      const Bytes memory = memory_of(job, gpu, stage);
      const double fullness = static_cast<double>(memory.count) / static_cast<double>(gpu.memory.count + 1);
      if (fullness > fullest)
        std::tie(fullest, power.memory, power.memory_there) = std::tie(fullness, memory, gpu.memory);
    }
  }
}

JobPower power_of(const Job& job, const Scenario& scenario, GpuCatalogue& catalogue) {
  JobPower power;
  const Host* host = nullptr;
  RankPower rank;
  for (const GpuIndex index : job.placement) {
    if (const Host* own = &scenario.topology.host_of(index); std::exchange(host, own) != own) {
      const Gpu& gpu = catalogue.gpu_of(own->shape, scenario.hardware);
      if (&gpu != rank.gpu) rank = rank_on(gpu, job, scenario.hardware, catalogue);
      power.gpu_is_assumed = power.gpu_is_assumed || catalogue.is_assumed(own->shape, scenario.hardware);
    }
    rank.inlet = inlet_of(index, scenario);
    power.ranks.push_back(rank);
  }
  for (const auto [hot, celsius] : job.inlets) power.ranks[hot].inlet = celsius;
  if (!job.description || !job.description->model) return power;
  add_needs(*job.description, power);
  power.is_uncalibrated = job.description->wants_an_estimate &&
                          !catalogue.times_for(*power.ranks[0].gpu, scenario.hardware, *job.description);
  return power;
}

}  // namespace

double RankPower::stretch() const {
  return clock == usual_clock ? 1 : 1 - clock_bound + clock_bound * usual_clock / clock;
}

double RankPower::clock_for_stretch(double stretch) const {
  return std::max(ClockCurve::kLeastClock, clock_bound * usual_clock / (stretch - 1 + clock_bound));
}

ClusterPower power_of(const Scenario& scenario, GpuCatalogue& catalogue) {
  ClusterPower power;
  power.reserve(scenario.jobs.size());
  for (const Job& job : scenario.jobs) power.push_back(power_of(job, scenario, catalogue));
  return power;
}

void apply_clocks(const JobPower& power, Job& job) {
  job.stretches.resize(power.ranks.size());
  std::ranges::transform(power.ranks, job.stretches.begin(), &RankPower::stretch);
}

std::vector<double> shares_of_worker(const Job& job) {
  std::vector<double> shares = stretches_of(job);
  for (auto first = shares.begin(); first != shares.end(); first += job.graph.lanes()) {
    const double slowest = *std::max_element(first, first + job.graph.lanes());
    std::for_each(first, first + job.graph.lanes(), [&](double& share) { share /= slowest; });
  }
  return shares;
}

Draws draws_of(const Scenario& scenario, const ClusterPower& power) {
  Draws draws;
  for (std::size_t job = 0; job < power.size(); ++job) {
    const int lanes = scenario.jobs[job].graph.lanes();
    const std::vector<double> shares = shares_of_worker(scenario.jobs[job]);
    std::vector<double>& own = draws.emplace_back(shares.size() / lanes);
    for (std::size_t rank = 0; rank < shares.size(); ++rank)
      own[rank / lanes] += shares[rank] * power[job].ranks[rank].draw();
  }
  return draws;
}

}  // namespace echelon::sim
