#include "sim/power/energy.h"

namespace echelon::sim {
namespace {

JobEnergy energy_of(const Job& job, const JobPower& power, const JobOutcome& outcome) {
  JobEnergy energy{.busy = shares_of_worker(job), .celsius = -kInfinity};
  const double seconds = outcome.running.count();
  for (int index = 0; index < std::ssize(power.ranks); ++index) {
    const RankPower& rank = power.ranks[index];
    energy.busy[index] *= seconds > 0 ? outcome.busy[index / job.graph.lanes()] / seconds : 0;
    const double watts = energy.watts.emplace_back(rank.curve.base + energy.busy[index] * rank.draw());
    energy.mean_watts += watts;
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
  double used_flops = 0;
  double peak_flops = 0;
  for (std::size_t job = 0; job < power.size(); ++job) {
    const JobEnergy& own =
        energy.jobs.emplace_back(energy_of(scenario.jobs[job], power[job], outcome.jobs[job]));
    double resting = 0;
    for (const RankPower& rank : power[job].ranks) resting += rank.curve.base;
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
