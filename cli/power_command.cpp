#include <fmt/core.h>

#include "base/power_units.h"
#include "base/text.h"
#include "cli/scenario_input.h"
#include "cli/workload_input.h"
#include "cluster/live_power.h"
#include "power/report/power_report.h"

namespace echelon::cli {
namespace {

Seconds interval_of(const PowerOptions& options) {
  const Seconds interval = parse_flag("--interval", parse_time, options.interval);
  if (interval < Seconds{1} || interval > Seconds{3600})
    throw InputError({"--interval"}, "must be from 1s to an hour");
  return interval;
}

double slowdown_of(const PowerOptions& options) {
  return parse_flag("--slowdown", parse_share, options.slowdown, 1.0);
}

bool is_a_share(const std::string& budget) { return trim(budget).ends_with('%'); }

void show_slack(const PowerOptions& options) {
  const double slowdown = slowdown_of(options);
  const Workload workload = read_workload_for_flows(options.scenario);
  std::vector<sim::SpentSlack> jobs;
  for (std::size_t job = 0; job < workload.power.size(); ++job) {
    sim::PacedJob paced(workload.scenario, workload.power, job);
    std::vector<double> clocks = paced.spend_slack(slowdown);
    sim::SpentSlack& spent = jobs.emplace_back(sim::SpentSlack{
        workload.scenario.jobs[job].name, paced.cost_at(paced.no_relief()), paced.cost_at(clocks)});
    for (std::size_t index = 0; index < clocks.size(); ++index) {
      const sim::RankPower& rank = workload.power[job].ranks[index];
      clocks[index] = std::max(clocks[index] * rank.clock, ClockCurve::kLeastClock) * rank.gpu->clock_mhz;
    }
    spent.clocks_mhz = std::move(clocks);
  }
  fmt::print("{}", options.json ? sim::slack_as_json(jobs) : sim::describe_slack(jobs));
}

std::vector<sim::Slot> slots_for(const PowerOptions& options, std::uint64_t seed) {
  if (options.curves.empty()) {
    const Workload workload = read_workload_for_flows(options.scenario);
    return sim::slots_of(workload.scenario, workload.power, slowdown_of(options));
  }
  std::vector<std::vector<sim::LimitCurve>> kinds(options.curves.size());
  std::ranges::transform(options.curves, kinds.begin(),
                         [](const std::string& file) { return sim::read_limit_curves(file); });
  return sim::drawn_slots(kinds, options.gpus, seed);
}

void show_capping(const PowerOptions& options) {
  sim::Capping capping{.interval = interval_of(options).count(),
                       .seed = static_cast<std::uint64_t>(options.scenario.seed.value_or(1))};
  const std::string& budget = *options.budget;
  capping.budget = is_a_share(budget) ? parse_flag("--budget", parse_share, budget, 10.0)
                                      : parse_flag("--budget", parse_watts, budget);
  if (capping.budget <= 0) throw InputError({"--budget"}, "must be above zero");
  const std::vector<sim::Slot> slots = slots_for(options, capping.seed);
  const double uncapped = sim::uncapped_watts(slots);
  if (is_a_share(budget)) capping.budget *= uncapped;
  const sim::CappingComparison comparison{
      capping.budget, uncapped, sim::run_capped(slots, capping, sim::Capping::Rule::controller),
      sim::run_capped(slots, capping, sim::Capping::Rule::equal_split), options.timing};
  fmt::print("{}", options.json ? sim::capping_as_json(comparison) : sim::describe_capping(comparison));
}

cluster::LivePower live_power_for(const PowerOptions& options) {
  if (is_a_share(*options.budget))
    throw InputError({"--budget"}, "a live cluster's is in watts, such as 40kW");
  cluster::LivePower live{parse_flag("--budget", parse_watts, *options.budget), interval_of(options),
                          options.apply, options.json};
  if (options.scenario.file.empty()) return live;
  const Workload workload = read_workload_for_flows(options.scenario);
  for (std::size_t index = 0; index < workload.power.size(); ++index) {
    const Job& job = workload.scenario.jobs[index];
    live.known_jobs[job.name] = {
        sim::PacedJob(workload.scenario, workload.power, index).spend_slack(slowdown_of(options)),
        job.iterations.value_or(0), job.deadline};
  }
  return live;
}

}  // namespace

int run_power(const PowerOptions& options) {
  if (options.live) {
    cluster::keep_within_budget(live_power_for(options), options.etcd);
  } else if (options.scenario.file.empty() == options.curves.empty()) {
    throw InputError("give one of a scenario, --curves and --live");
  } else if (options.budget) {
    show_capping(options);
  } else {
    show_slack(options);
  }
  return 0;
}

}  // namespace echelon::cli
