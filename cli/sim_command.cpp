#include <fmt/core.h>

#include <set>

#include "base/input_error.h"
#include "base/output_file.h"
#include "cli/prediction.h"
#include "cli/scenario_input.h"
#include "cli/sweep.h"
#include "sim/compare/findings.h"
#include "sim/report/exports.h"
#include "sim/report/topology_report.h"

namespace echelon::cli {
namespace {

void save(const std::string& file, const sim::Export& made) {
  write_output_file(file, made.content);
  if (made.stops_at)
    fmt::print(stderr, "{} stops at {}, where it reaches the limit of size.\n", file,
               to_string(*made.stops_at));
}

int run_comparison(const SimOptions& options, const std::function<Workload()>& read) {
  if (!options.policies.empty()) policies_in(options.policies);
  const FilesRead inputs;
  Workload workload = read();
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
  const Prediction prediction(std::move(workload), options);
  const sim::Comparison* comparison = prediction.comparison();
  if (comparison != nullptr) {
    for (const std::string& note : sim::notes_on_overlap(comparison->fair)) fmt::print(stderr, "{}\n", note);
  }
  fmt::print("{}", options.json ? sim::to_line(prediction.json()) : prediction.text());
  const std::filesystem::path input = options.scenario.file;
  if (!options.html.empty())
    write_output_file(options.html,
                      prediction.html((input.has_filename() ? input : input.parent_path()).filename()));
  if (comparison == nullptr) return 0;
  if (!options.perfetto.empty()) save(options.perfetto, sim::comparison_as_perfetto(*comparison));
  if (!options.csv.empty()) save(options.csv, sim::comparison_as_csv(*comparison));
  return 0;
}

}  // namespace

int run_sim(const SimOptions& options) {
  // An export has a row for each task.
  const ScenarioOptions allowed{.may_queue = true,
                                .may_shorten = !options.exact && options.network != "packet" &&
                                               options.csv.empty() && options.perfetto.empty()};
  if (options.sweeps.empty())
    return run_comparison(options, [&] { return read_workload(options.scenario, allowed); });
  fmt::print("{}", sweep(options, allowed));
  return 0;
}

int run_replay(const SimOptions& options) {
  if (!options.only_summary) return run_comparison(options, [&] { return read_replay(options.scenario); });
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
