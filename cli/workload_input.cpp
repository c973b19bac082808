#include "cli/workload_input.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/input_error.h"
#include "base/text.h"
#include "cli/scenario_input.h"
#include "power/model/heat.h"
#include "sim/engine/shared_gpus.h"

namespace echelon::cli {
namespace {

namespace fs = std::filesystem;
using Kind = Diagnostic::Kind;

/// CoflowSim's ports.
constexpr BitRate kCoflowPortRate{8.0 * 128 * (1 << 20)};

/// The shipped cluster and GPU for a model that a trace names.
struct StandIn {
  std::string_view model;  ///< In lower case. The first that the name contains counts.
  const char* cluster;
  const char* gpu;
  bool is_exact = true;
};

StandIn stand_in_for(const std::string& recorded) {
  constexpr StandIn kStandIns[] = {{"v100", "dgx-v100", "v100"},
                                   {"p100", "dgx-v100", "v100", false},
                                   {"a100-sxm4-40gb", "dgx-a100", "a100-40gb"},
                                   {"a100-pcie-40gb", "dgx-a100", "a100-40gb"},
                                   {"rtx", "dgx-a100", "a100", false},
                                   {"a100", "dgx-a100", "a100"},
                                   {"a40", "dgx-a100", "a40"},
                                   {"h100", "dgx-h100", "h100"},
                                   {"h800", "dgx-h100", "h100", false},
                                   {"gh200", "dgx-h200", "h200", false},
                                   {"h200", "dgx-h200", "h200"},
                                   {"h20", "dgx-h100", "h100", false},
                                   {"b200", "dgx-h200", "h200", false},
                                   {"b300", "dgx-h200", "h200", false}};
  const std::string name = lowercase(recorded);
  for (const StandIn& one : kStandIns) {
    if (name.find(one.model) != std::string::npos) return one;
  }
  return {"", "dgx-a100", "a100", recorded.empty()};
}

Workload finished(Workload workload, const ScenarioFlags& flags) {
  Diagnostics& diagnostics = workload.scenario.diagnostics;
  const bool gives_links =
      flags.assumed.link_rate || flags.assumed.oversubscription != AssumedFlags{}.oversubscription;
  if (gives_links && !diagnostics.has(Kind::assumed_links))
    diagnostics.add(Kind::consequence,
                    "The topology has its own links, so --link-rate and --oversubscription are not used.");
  if (const auto shared = sim::describe_shared_gpus(workload.scenario))
    diagnostics.add(
        Kind::consequence,
        fmt::format(
            "The placements overlap: {}. They are taken not to slow each other, and each GPU's busy time and "
            "power are counted once. For ranks that only share a NIC, give the hosts more GPUs.",
            *shared));
  apply_hardware_flags(flags, workload.scenario.hardware);
  if (!workload.scenario.stream.empty()) {
    if (workload.scenario.hardware.power_limit || !flags.telemetry.empty())
      throw InputError(
          {flags.file},
          "is a stream of jobs, for which power is not modelled; remove the power limit or --telemetry");
    return workload;
  }
  workload.power = sim::power_of(workload.scenario, *workload.catalogue);
  if (!flags.telemetry.empty()) workload.telemetry = sim::read_telemetry(flags.telemetry);
  if (flags.drive) sim::drive(*workload.telemetry, workload.power);
  for (std::string& text : sim::settle_clocks(workload.scenario, workload.power))
    diagnostics.add(Kind::consequence, std::move(text));
  return workload;
}

void note_idle_gpus(Scenario& scenario) {
  const std::size_t ranks = scenario.jobs[0].placement.size();
  if (ranks == scenario.topology.gpu_count()) return;
  scenario.diagnostics.add(
      Kind::consequence,
      fmt::format("The trace uses {} of {} GPUs in the topology, from the first on; the rest are idle.",
                  ranks, scenario.topology.gpu_count()));
}

Workload announced(Workload workload) {
  print(workload.scenario.diagnostics);
  return workload;
}

}  // namespace

Trace read_trace(const ScenarioFlags& flags) {
  TraceOptions options{.ranks = flags.ranks};
  if (flags.topology) {
    // A file is one particular cluster, and a name is a kind of cluster.
    const Topology topology = load_topology(*flags.topology, scenario_options(flags.assumed), {{1}});
    const auto gpus = static_cast<int>(topology.gpu_count());
    std::error_code ignored;
    if (gpus > 1 && (gpus < options.assumed_ranks || fs::is_regular_file(*flags.topology, ignored)))
      options.assumed_ranks = gpus;
    options.dimensions = topology.dimensions;
    if (gpus > 0) options.gpus_in_a_host = topology.host_of(0).shape.gpus;
  }
  return echelon::read_trace(flags.file, options);
}

Workload read_replay(const ScenarioFlags& flags) {
  auto [graph, summary] = read_trace(flags);
  ScenarioOptions options = scenario_options(flags.assumed);
  options.topology = flags.topology;
  const bool is_coflows = summary.format == TraceFormat::coflow;
  const bool chooses = !flags.topology && !flags.assumed.link_rate && !is_coflows && !summary.link_rate;
  const StandIn stand_in = stand_in_for(summary.gpu);
  if (chooses) options.topology = stand_in.cluster;
  if (is_coflows && !flags.assumed.link_rate) options.assumed_link_rate = kCoflowPortRate;
  if (summary.link_rate && !flags.assumed.link_rate) options.assumed_link_rate = *summary.link_rate;
  Scenario scenario =
      scenario_of(summary.job.empty() ? job_name_for(flags.file) : summary.job, std::move(graph), options);

  if (chooses)
    scenario.diagnostics.add(
        Kind::interpretation,
        fmt::format("No --topology was given, so the cluster is {}.", *options.topology));
  ScenarioFlags own = flags;
  if (!own.gpus.gpu && !flags.topology && !summary.gpu.empty()) {
    own.gpus.gpu = stand_in.gpu;
    if (!stand_in.is_exact)
      scenario.diagnostics.add(
          Kind::interpretation,
          fmt::format("Echelon has no data on the trace's GPU, {}, so {} stands in for it (--gpu).",
                      quote(summary.gpu), stand_in.gpu));
  }
  Workload workload = finished({std::move(scenario), std::move(summary), gpu_catalogue(own.gpus)}, own);
  if (flags.topology) note_idle_gpus(workload.scenario);
  return announced(std::move(workload));
}

Workload read_workload(const ScenarioFlags& flags, const ScenarioOptions& changes) {
  return is_trace(flags.file) ? read_replay(flags) : announced(read_scenario(flags, changes));
}

Workload read_workload_for_flows(const ScenarioFlags& flags) {
  Workload workload = read_workload(flags);
  apply_lasting_faults(workload.scenario.topology);
  return workload;
}

Workload read_scenario(const ScenarioFlags& flags, const ScenarioOptions& changes) {
  if (flags.ranks) throw InputError("--ranks is for a trace; in a scenario, give the job 'ranks'");
  const auto catalogue = gpu_catalogue(flags.gpus);
  ScenarioOptions options = scenario_options(flags.assumed, catalogue);
  options.layout = changes.layout;
  options.settings = changes.settings;
  options.may_queue = changes.may_queue;
  options.may_shorten = changes.may_shorten;
  options.topology = flags.topology;
  return finished({load_scenario(flags.file, options), {}, catalogue}, flags);
}

}  // namespace echelon::cli
