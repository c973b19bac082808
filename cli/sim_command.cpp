#include <fmt/core.h>

#include <algorithm>

#include "cli/progress_bar.h"
#include "cli/scenario_input.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"
#include "sim/report/comparison_report.h"
#include "sim/report/topology_report.h"

namespace echelon::cli {
namespace {

std::vector<Policy> policies_in(const std::vector<std::string>& lists) {
  std::vector<Policy> policies;
  for (const std::string& name : split(join(lists), ',')) {
    for (const std::string& one : lowercase(name) == "all" ? policy_names() : std::vector{name}) {
      const Policy policy = parse_policy(one);
      if (std::find(policies.begin(), policies.end(), policy) == policies.end()) policies.push_back(policy);
    }
  }
  if (policies.empty()) throw InputError("--policy needs some of " + join(policy_names()));
  return policies;
}

sim::Comparison compare(const Scenario& scenario, sim::ComparisonOptions options) {
  ProgressBar bar;
  options.on_progress = [&](const std::string& stage, double share) { bar.show(stage, share); };
  return sim::compare_policies(scenario, options);
}

}  // namespace

int run_sim(const SimOptions& options) {
  sim::ComparisonOptions wanted{policies_in(options.policies), search_options(options.scenario),
                                options.trials};
  if (options.enforce == "ideal") wanted.search.classes.reset();
  const Scenario scenario = read_scenario(options.scenario);
  const sim::Comparison comparison = compare(scenario, wanted);
  const sim::ComparisonView view{options.all_rows, options.timing};
  fmt::print("{}", options.json ? sim::comparison_as_json(comparison, view)
                                : sim::describe_comparison(comparison, view));
  return 0;
}

int run_topo(const TopoOptions& options) {
  const Topology topology = read_topology(options.topology, options.assumed, options.gpus);
  if (topology.gpu_count() < static_cast<std::size_t>(options.gpus)) {
    throw InputError({options.topology},
                     fmt::format("has {} GPUs and cannot grow to {}; only a generated cluster can, if it "
                                 "is given by name or has no 'hosts'",
                                 topology.gpu_count(), options.gpus));
  }
  fmt::print("{}", options.json ? sim::topology_as_json(topology) : sim::describe_topology(topology));
  return 0;
}

}  // namespace echelon::cli
