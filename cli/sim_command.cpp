#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/input_error.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/progress_bar.h"
#include "cli/scenario_input.h"
#include "cli/sweep.h"
#include "cli/workload_input.h"
#include "power/report/energy_report.h"
#include "sim/compare/findings.h"
#include "sim/report/exports.h"
#include "sim/report/topology_report.h"

namespace echelon::cli {
namespace {

std::vector<Policy> policies_in(const std::vector<std::string>& lists) {
  std::vector<Policy> policies;
  for (const std::string& name : split(join(lists), ',')) {
    const bool is_all = lowercase(name) == "all";
    for (const std::string& one : is_all ? policy_names() : std::vector{name}) {
      const Policy policy = parse_policy(one);
      if (is_all && policy >= Policy::learned) continue;  // Those are asked for by name.
      if (std::find(policies.begin(), policies.end(), policy) == policies.end()) policies.push_back(policy);
    }
  }
  if (policies.empty()) throw InputError("--policy needs some of " + join(policy_names()));
  return policies;
}

sim::ComparisonOptions comparison_options(const SimOptions& options) {
  sim::ComparisonOptions wanted{policies_in(options.policies), search_options(options.scenario),
                                options.trials, options.steer};
  if (options.paths != "auto") wanted.paths = std::stoul(options.paths);
  if (options.enforce == "ideal") wanted.search.classes.reset();
  return wanted;
}

sim::Comparison compare(const Workload& workload, sim::ComparisonOptions options) {
  const sim::Draws draws = sim::draws_of(workload.scenario, workload.power);
  options.draws = &draws;
  ProgressBar bar;
  options.on_progress = [&](const std::string& stage, double share) { bar.show(stage, share); };
  return sim::compare_policies(workload.scenario, options);
}

void save(const std::string& file, const sim::Export& made) {
  write_output_file(file, made.content);
  if (made.stops_at)
    fmt::print(stderr, "{} stops at {}, where it reaches the limit of size.\n", file,
               to_string(*made.stops_at));
}

int run_comparison(const SimOptions& options, Workload (*read)(const ScenarioFlags&)) {
  const sim::ComparisonOptions wanted = comparison_options(options);
  const FilesRead inputs;
  const Workload workload = read(options.scenario);
  std::set<std::filesystem::path> outputs;
  for (const std::string& output : {options.html, options.perfetto, options.csv}) {
    std::error_code ignored;  // Writing will say what is wrong with the path.
    if (!output.empty() &&
        !outputs.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(output), ignored)).second)
      throw InputError({output}, "is given for two outputs");
    refuse_to_overwrite(inputs, output);
  }
  if (options.steer)
    fmt::print(stderr,
               "With --steer, echelon pins connections to paths. The plugin cannot, so it would not gain "
               "that part.\n");
  const sim::Comparison comparison = compare(workload, wanted);
  for (const std::string& note : sim::notes_on_overlap(comparison.fair)) fmt::print(stderr, "{}\n", note);
  const sim::EnergyReport energy(workload.power, workload.telemetry);
  const sim::ComparisonView view{options.all_rows, options.timing,
                                 workload.trace ? &*workload.trace : nullptr, &energy};
  fmt::print("{}", options.json ? sim::comparison_as_json(comparison, view)
                                : sim::describe_comparison(comparison, view));
  const std::filesystem::path input = options.scenario.file;
  if (!options.html.empty())
    write_output_file(options.html,
                      sim::comparison_as_html(
                          comparison, view, (input.has_filename() ? input : input.parent_path()).filename()));
  if (!options.perfetto.empty()) save(options.perfetto, sim::comparison_as_perfetto(comparison));
  if (!options.csv.empty()) save(options.csv, sim::comparison_as_csv(comparison));
  return 0;
}

}  // namespace

int run_sim(const SimOptions& options) {
  if (options.sweeps.empty()) return run_comparison(options, read_workload);
  const auto layouts = sweep(options.scenario, options.sweeps, comparison_options(options));
  fmt::print("{}", options.json ? sim::sweep_as_json(layouts) : sim::describe_sweep(layouts));
  return 0;
}

int run_replay(const SimOptions& options) {
  if (!options.only_summary) return run_comparison(options, read_replay);
  const Trace trace = read_trace(options.scenario);
  const auto describe = options.json ? sim::trace_as_json : sim::describe_trace;
  fmt::print("{}", describe(trace.summary, trace.graph.rank_count()));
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
