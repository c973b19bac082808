#include <fmt/core.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/locations.h"
#include "scheduler/base/input_error.h"
#include "scheduler/plan/plan_file.h"
#include "scheduler/plan/planner.h"
#include "sim/report/plan_report.h"

namespace echelon::cli {

int run_plan(const PlanOptions& options) {
  std::error_code absent;
  if (std::filesystem::equivalent(options.scenario, options.output, absent)) {
    throw InputError({options.output}, "is the scenario itself; give the plan another name");
  }
  const BitRate link_rate = parse_rate(options.link_rate);
  const Scenario scenario = load_scenario(options.scenario, {{data_folder() / "topologies"}, link_rate});
  const Plan plan = make_plan(scenario, options.classes);
  if (options.rank && std::none_of(plan.jobs.begin(), plan.jobs.end(),
                                   [&](const JobPlan& job) { return *options.rank < job.rank_count; })) {
    throw InputError(fmt::format("--rank: no job has a rank {}", *options.rank));
  }
  if (!options.output.empty()) save_plan(plan, options.output);

  if (scenario.topology_assumed) {
    fmt::print(stderr, "The scenario has no topology, so each rank has its own {} link (--link-rate).\n",
               to_string(link_rate));
  }

  const sim::PlanView view{options.rank, options.all_rows};
  if (options.json) {
    fmt::print("{}", sim::plan_as_json(plan, view));
    return 0;
  }
  fmt::print("{}", sim::describe_plan(plan, view));
  if (options.output.empty()) {
    fmt::print("Add -o FILE to write the plan.\n");
  } else {
    fmt::print("Plan written. Set ECHELON_PLAN={} on every rank.\n",
               std::filesystem::absolute(options.output).string());
  }
  return 0;
}

}  // namespace echelon::cli
