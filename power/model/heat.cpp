#include "power/model/heat.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "power/model/energy.h"

namespace echelon::sim {
namespace {

double coolable_clock(const RankPower& rank, double busy) {
  return rank.clock_within((rank.gpu->throttles_at - rank.inlet) / rank.gpu->kelvin_per_watt,
                           std::max(busy, 1e-9));
}

bool may_overheat(const JobPower& job) {
  return std::ranges::any_of(job.ranks,
                             [](const RankPower& rank) { return coolable_clock(rank, 1) < rank.clock; });
}

/// A slower GPU is busy for more of the time, and its peers for less. So this goes on until they agree.
void throttle(Scenario& scenario, ClusterPower& power) {
  constexpr int kMostRounds = 16;
  constexpr double kSettled = 5e-4;
  const ClusterPower cool = power;
  double change = 1;
  for (int round = 0; round < kMostRounds && change > kSettled; ++round) {
    const Model model(scenario);
    Trial trial{.hardware = scenario.hardware, .detailed = true};
    for (int job = 0; job < std::ssize(power); ++job) trial.jobs.push_back({job, {}, 1});
    const Energy energy = energy_of(scenario, power, simulate(model, {}, trial));
    change = 0;
    for (std::size_t job = 0; job < power.size(); ++job) {
      for (std::size_t index = 0; index < power[job].ranks.size(); ++index) {
        RankPower& rank = power[job].ranks[index];
        const double clock =
            std::min(cool[job].ranks[index].clock, coolable_clock(rank, energy.jobs[job].busy[index]));
        change = std::max(change, std::abs(clock - std::exchange(rank.clock, clock)));
      }
      apply_clocks(power[job], scenario.jobs[job]);
    }
  }
}

void add_notes(const Job& job, const JobPower& power, std::vector<std::string>& notes) {
  const std::string name = quote(job.name);
  if (power.is_uncalibrated) {
    notes.push_back(fmt::format(
        "Job {}: no calibration is for {}, so its compute times are rough; see `echelon calibrate`.", name,
        quote(power.ranks[0].gpu->name())));
  }
  if (!power.fits()) {
    notes.push_back(
        fmt::format("Job {} does not fit in memory: a rank needs about {} and has {}. Try more tp or pp, "
                    "'zero', 'recompute' or a smaller micro-batch.",
                    name, to_string(power.memory), to_string(power.memory_there)));
  }
  const auto held = std::ranges::count_if(job.stretches, [](double stretch) { return stretch > 1; });
  if (held == 0) return;
  const auto slowest = std::ranges::max_element(job.stretches) - job.stretches.begin();
  notes.push_back(fmt::format(
      "Job {} has {} below the usual clock. Rank {} is at {:.0f} MHz, and computes {:.2f}x as long.", name,
      counted(held, "GPU"), slowest, power.ranks[slowest].clock * power.ranks[slowest].gpu->clock_mhz,
      job.stretches[slowest]));
}

}  // namespace

std::vector<std::string> settle_clocks(Scenario& scenario, ClusterPower& power) {
  for (std::size_t job = 0; job < power.size(); ++job) apply_clocks(power[job], scenario.jobs[job]);
  if (std::ranges::any_of(power, may_overheat)) throttle(scenario, power);
  std::vector<std::string> notes;
  for (std::size_t job = 0; job < power.size(); ++job) add_notes(scenario.jobs[job], power[job], notes);
  return notes;
}

}  // namespace echelon::sim
