#include "power/model/energy.h"

#include "sim/engine/shared_gpus.h"

namespace echelon::sim {
namespace {

/// The joules above those at rest that count for one of a job's ranks. `shares` are shares_of_worker().
double working_joules(const Job& job, const JobPower& power, const JobOutcome& outcome,
                      const std::vector<double>& shares, int rank) {
  const double ceded = outcome.ceded.empty() ? 0 : outcome.ceded[rank];
  return shares[rank] * (outcome.busy[rank / job.graph.lanes()] - ceded) * power.ranks[rank].draw();
}

/// By GPU: its power above that at rest, in the mean over the run.
std::vector<double> working_watts(const Scenario& scenario, const ClusterPower& power,
                                  const Outcome& outcome) {
  std::vector<double> watts(scenario.topology.gpu_count());
  for (std::size_t index = 0; index < power.size() && outcome.end > Seconds{0}; ++index) {
    const Job& job = scenario.jobs[index];
    const std::vector<double> shares = shares_of_worker(job);
    for (int rank = 0; rank < job.graph.rank_count(); ++rank)
      watts[job.placement[rank]] +=
          working_joules(job, power[index], outcome.jobs[index], shares, rank) / outcome.end.count();
  }
  return watts;
}

struct GpuUse {
  std::vector<int> ranks;
  std::vector<double> working_watts;
};

JobEnergy energy_of(const Job& job, const JobPower& power, const JobOutcome& outcome, const GpuUse& gpus) {
  const std::vector<double> shares = shares_of_worker(job);
  JobEnergy energy{.busy = shares, .celsius = -kInfinity};
  const double seconds = outcome.running.count();
  for (int index = 0; index < std::ssize(power.ranks); ++index) {
    const RankPower& rank = power.ranks[index];
    energy.busy[index] *= seconds > 0 ? outcome.busy[index / job.graph.lanes()] / seconds : 0;
    const GpuIndex gpu = job.placement[index];
    const double working = seconds > 0 ? working_joules(job, power, outcome, shares, index) / seconds : 0;
    energy.mean_watts += energy.watts.emplace_back(rank.curve.base / gpus.ranks[gpu] + working);
    // Other ranks on its GPU may keep that warmer than it would alone.
    const double watts =
        rank.curve.base + std::max(energy.busy[index] * rank.draw(), gpus.working_watts[gpu]);
    energy.least_clock = std::min(energy.least_clock, rank.clock);
    if (rank.celsius_at(watts) <= energy.celsius) continue;
    energy.celsius = rank.celsius_at(watts);
    energy.hottest = index;
  }
  energy.joules = energy.mean_watts * seconds;
  if (outcome.speed() <= 0) return energy;
  energy.joules_an_iteration = energy.joules / outcome.progress;
  if (power.flops == 0) return energy;
  energy.mfu = power.flops * outcome.speed() / power.peak_flops;
  energy.tokens_a_second = power.tokens * outcome.speed();
  energy.joules_a_token = *energy.joules_an_iteration / power.tokens;
  return energy;
}

}  // namespace

Energy energy_of(const Scenario& scenario, const ClusterPower& power, const Outcome& outcome) {
  Energy energy{.peak_watts = outcome.peak_draw};
  const GpuUse gpus{ranks_on_gpus(scenario), working_watts(scenario, power, outcome)};
  double used_flops = 0;
  double peak_flops = 0;
  for (std::size_t job = 0; job < power.size(); ++job) {
    const JobEnergy& own =
        energy.jobs.emplace_back(energy_of(scenario.jobs[job], power[job], outcome.jobs[job], gpus));
    double resting = 0;
    for (std::size_t rank = 0; rank < power[job].ranks.size(); ++rank)
      resting += power[job].ranks[rank].curve.base / gpus.ranks[scenario.jobs[job].placement[rank]];
    energy.joules += own.joules + resting * (outcome.end - outcome.jobs[job].running).count();
    energy.peak_watts += resting;
    used_flops += own.mfu.value_or(0) * power[job].peak_flops;
    peak_flops += own.mfu ? power[job].peak_flops : 0;
  }
  energy.mean_watts = outcome.end > Seconds{0} ? energy.joules / outcome.end.count() : energy.peak_watts;
  if (peak_flops > 0) energy.mfu = used_flops / peak_flops;
  return energy;
}

}  // namespace echelon::sim
