#include "power/report/energy_report.h"

#include <fmt/core.h>

#include <set>

#include "base/power_units.h"
#include "base/text.h"
#include "power/model/energy.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

std::string gpus_of(const JobPower& job) {
  std::set<const Gpu*> seen;
  std::vector<std::string> names;
  for (const RankPower& rank : job.ranks) {
    if (seen.insert(rank.gpu).second) names.push_back(rank.gpu->name());
  }
  return join(names);
}

std::optional<double> mean_over_ranks(const Telemetry::Metric& metric) {
  if (metric.empty()) return std::nullopt;
  double sum = 0;
  for (const auto& [rank, readings] : metric) sum += mean_of(readings);
  return sum / static_cast<double>(metric.size());
}

std::optional<double> highest_mean(const Telemetry::Metric& metric) {
  std::optional<double> highest;
  for (const auto& [rank, readings] : metric) highest = std::max(highest.value_or(0), mean_of(readings));
  return highest;
}

std::string describe_telemetry(const Telemetry& telemetry) {
  std::vector<std::string> parts;
  if (const auto watts = mean_over_ranks(telemetry.watts))
    parts.push_back(watts_text(*watts) + " for the mean GPU");
  if (const auto celsius = highest_mean(telemetry.celsius))
    parts.push_back(fmt::format("{:.0f} C for the hottest", *celsius));
  if (const auto clock = mean_over_ranks(telemetry.clock_mhz))
    parts.push_back(fmt::format("{:.0f} MHz", *clock));
  return "  Recorded, in the mean: " + join(parts) + ".\n";
}

}  // namespace

std::string EnergyReport::describe(const Comparison& comparison) const {
  Table table(
      {{"policy", kLeft}, {"energy"}, {"mean power"}, {"a GPU"}, {"peak power"}, {"hottest GPU"}, {"MFU"}});
  for (const PolicyRun& run : comparison.runs) {
    const Energy energy = energy_of(run.model->scenario(), power_, run.outcome);
    table.add({name_of(run.policy), joules_text(energy.joules), watts_text(energy.mean_watts),
               watts_text(energy.mean_watts / run.model->gpu_count()), watts_text(energy.peak_watts),
               fmt::format("{:.0f} C", std::ranges::max(energy.jobs, {}, &JobEnergy::celsius).celsius),
               energy.mfu ? percent(*energy.mfu) : "no model"});
  }
  std::set<std::string> gpus;
  for (const JobPower& job : power_)
    gpus.insert(printable(gpus_of(job)) + (job.gpu_is_assumed ? " (assumed; --gpu)" : ""));
  return fmt::format("\nEstimated for the whole run, on {}:\n", join({gpus.begin(), gpus.end()})) +
         table.render() + (telemetry_ ? describe_telemetry(*telemetry_) : "");
}

void EnergyReport::add_to(const PolicyRun& run, Json& object) const {
  const Energy energy = energy_of(run.model->scenario(), power_, run.outcome);
  object.update({{"energy_j", energy.joules},
                 {"mean_power_w", energy.mean_watts},
                 {"peak_power_w", energy.peak_watts},
                 {"mfu", or_null(energy.mfu)}});
  for (std::size_t index = 0; index < energy.jobs.size(); ++index) {
    const JobEnergy& job = energy.jobs[index];
    const JobPower& power = power_[index];
    const bool has_a_model = power.flops > 0;
    object["jobs"][index].update({{"gpu", gpus_of(power)},
                                  {"energy_j", job.joules},
                                  {"mean_power_w", job.mean_watts},
                                  {"iteration_j", or_null(job.joules_an_iteration)},
                                  {"mfu", or_null(job.mfu)},
                                  {"tokens_per_s", or_null(job.tokens_a_second)},
                                  {"token_j", or_null(job.joules_a_token)},
                                  {"hottest_rank", job.hottest},
                                  {"temperature_c", job.celsius},
                                  {"least_clock", job.least_clock},
                                  {"memory_bytes", has_a_model ? Json(power.memory.count) : Json()},
                                  {"fits", has_a_model ? Json(power.fits()) : Json()}});
  }
}

Json EnergyReport::recorded() const {
  if (!telemetry_) return {};
  return {{"gpu_power_w", or_null(mean_over_ranks(telemetry_->watts))},
          {"temperature_c", or_null(highest_mean(telemetry_->celsius))},
          {"clock_mhz", or_null(mean_over_ranks(telemetry_->clock_mhz))}};
}

}  // namespace echelon::sim
