#include "cli/workload_input.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/scenario_input.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"
#include "sim/engine/shared_gpus.h"
#include "sim/power/heat.h"

namespace echelon::cli {
namespace {

namespace fs = std::filesystem;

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

/// Without the rank and the endings of a file's name.
std::string job_name_for(const fs::path& trace) {
  const fs::path whole = fs::absolute(trace).lexically_normal();
  const std::string name = (whole.has_filename() ? whole : whole.parent_path()).filename();
  return name.empty() ? "trace" : name.substr(0, name.find('.', 1));
}

/// A scenario's topology is read after its jobs, and only then are its faults reported.
std::vector<int> dimensions_for(const ScenarioFlags& flags) {
  try {
    return load_topology(flags.topology.value_or(flags.file), scenario_options(flags.assumed), {{1}})
        .dimensions;
  } catch (const InputError&) {
    return {};
  }
}

/// A reader that used the flags has said so.
void note_unused_flags(const AssumedFlags& flags, std::vector<std::string>& notes) {
  const bool used = std::any_of(notes.begin(), notes.end(), [](const std::string& note) {
    return note.find("--link-rate") != std::string::npos;
  });
  if (!used && (flags.link_rate || flags.oversubscription != AssumedFlags{}.oversubscription))
    notes.emplace_back("The topology has its own links, so --link-rate and --oversubscription are not used.");
}

Workload finished(Workload workload, const ScenarioFlags& flags) {
  note_unused_flags(flags.assumed, workload.scenario.topology.notes);
  if (const auto shared = sim::describe_shared_gpus(workload.scenario))
    workload.scenario.topology.notes.push_back(
        fmt::format("The placements overlap: {}. They are taken not to slow each other, and each GPU's busy "
                    "time and power "
                    "are counted once. For ranks that only share a NIC, give the hosts more GPUs.",
                    *shared));
  apply_hardware_flags(flags, workload.scenario.hardware);
  workload.power = sim::power_of(workload.scenario, *workload.catalogue);
  if (!flags.telemetry.empty()) workload.telemetry = sim::read_telemetry(flags.telemetry);
  if (flags.drive) sim::drive(*workload.telemetry, workload.power);
  std::ranges::move(sim::settle_clocks(workload.scenario, workload.power),
                    std::back_inserter(workload.scenario.topology.notes));
  return workload;
}

void note_idle_gpus(Scenario& scenario) {
  const std::size_t ranks = scenario.jobs[0].placement.size();
  if (ranks == scenario.topology.gpu_count()) return;
  scenario.topology.notes.push_back(
      fmt::format("The trace uses {} of {} GPUs in the topology, from the first on; the rest are idle.",
                  ranks, scenario.topology.gpu_count()));
}

Workload announced(Workload workload) {
  print_notes(workload.scenario.topology);
  return workload;
}

}  // namespace

sim::Trace read_trace(const ScenarioFlags& flags) {
  sim::TraceOptions options{.ranks = flags.ranks};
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
  return sim::read_trace(flags.file, options);
}

Workload read_replay(const ScenarioFlags& flags) {
  auto [graph, summary] = read_trace(flags);
  ScenarioOptions options = scenario_options(flags.assumed);
  options.topology = flags.topology;
  const bool is_coflows = summary.format == sim::TraceFormat::coflow;
  const bool chooses = !flags.topology && !flags.assumed.link_rate && !is_coflows && !summary.link_rate;
  const StandIn stand_in = stand_in_for(summary.gpu);
  if (chooses) options.topology = stand_in.cluster;
  if (is_coflows && !flags.assumed.link_rate) options.assumed_link_rate = kCoflowPortRate;
  if (summary.link_rate && !flags.assumed.link_rate) options.assumed_link_rate = *summary.link_rate;
  Scenario scenario =
      scenario_of(summary.job.empty() ? job_name_for(flags.file) : summary.job, std::move(graph), options);
  std::vector<std::string>& notes = scenario.topology.notes;
  if (chooses)
    notes.push_back(fmt::format("No --topology was given, so the cluster is {}.", *options.topology));
  ScenarioFlags own = flags;
  if (!own.gpus.gpu && !flags.topology && !summary.gpu.empty()) {
    own.gpus.gpu = stand_in.gpu;
    if (!stand_in.is_exact)
      notes.push_back(
          fmt::format("Echelon has no data on the trace's GPU, {}, so {} stands in for it (--gpu).",
                      quote(summary.gpu), stand_in.gpu));
  }
  Workload workload = finished({std::move(scenario), std::move(summary), gpu_catalogue(own.gpus)}, own);
  if (flags.topology) note_idle_gpus(workload.scenario);
  return announced(std::move(workload));
}

Workload read_workload(const ScenarioFlags& flags) {
  return sim::is_trace(flags.file) ? read_replay(flags) : announced(read_scenario(flags, {}));
}

Workload read_scenario(const ScenarioFlags& flags, const Layout& layout) {
  if (flags.ranks) throw InputError("--ranks is for a trace; in a scenario, give the job 'ranks'");
  const auto catalogue = gpu_catalogue(flags.gpus);
  ScenarioOptions options = scenario_options(flags.assumed, catalogue);
  options.layout = layout;
  options.topology = flags.topology;
  std::vector<std::string> notes;
  options.read_trace = [&](const fs::path& path, std::optional<int> ranks) {
    sim::Trace trace = sim::read_trace(path, {.ranks = ranks, .dimensions = dimensions_for(flags)});
    for (const std::string& note : trace.summary.notes)
      notes.push_back(printable(job_name_for(path) + ": " + note));
    return trace.graph;
  };
  Scenario scenario = load_scenario(flags.file, options);
  scenario.topology.notes.insert(scenario.topology.notes.end(), notes.begin(), notes.end());
  return finished({std::move(scenario), {}, catalogue}, flags);
}

}  // namespace echelon::cli
