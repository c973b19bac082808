#include <fmt/core.h>

#include <algorithm>

#include "base/input_error.h"
#include "cli/progress_bar.h"
#include "cli/scenario_input.h"
#include "cli/workload_input.h"
#include "scheduler/plan/plan_file.h"
#include "sim/report/comparison_report.h"
#include "sim/report/plan_report.h"

namespace echelon::cli {
namespace {

Plan search(const Scenario& scenario, sim::SearchOptions options) {
  ProgressBar bar;
  options.on_progress = [&](double share) { bar.show("planning", share); };
  const sim::Model model(scenario, {}, true, sim::kAutomaticPaths);
  return sim::plan_of(model, sim::search_plan(model, options));
}

}  // namespace

int run_plan(const PlanOptions& options) {
  const FilesRead inputs;
  const Workload workload = read_workload_for_flows(options.scenario);
  refuse_to_overwrite(inputs, options.output);
  const Scenario& scenario = workload.scenario;
  if (workload.trace)
    fmt::print(stderr, "{}\n", sim::describe_trace(*workload.trace, scenario.jobs[0].graph.rank_count()));
  if (options.rank && std::none_of(scenario.jobs.begin(), scenario.jobs.end(),
                                   [&](const Job& job) { return *options.rank < job.graph.rank_count(); })) {
    throw InputError(fmt::format("--rank: no job has a rank {}", *options.rank));
  }
  const Plan plan = search(scenario, search_options(options.scenario));
  if (!options.output.empty()) save_plan(plan, options.output);

  const sim::PlanView view{options.rank, options.all_rows};
  if (options.json) {
    fmt::print("{}", sim::plan_as_json(plan, view));
    return 0;
  }
  fmt::print("{}", sim::describe_plan(plan, view));
  if (options.output.empty()) {
    fmt::print("Add -o FILE to write the plan.\n");
  } else {
    fmt::print(
        "Plan written. Set ECHELON_PLAN={} on every rank. A job that is planned alone keeps the "
        "plan if it wins a trial; ECHELON_POLICY=plan skips that.\n",
        std::filesystem::absolute(options.output).string());
  }
  return 0;
}

}  // namespace echelon::cli
