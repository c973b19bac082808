#include "cli/workload_input.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/scenario_input.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/text.h"
#include "sim/power/heat.h"

namespace echelon::cli {
namespace {

namespace fs = std::filesystem;

/// CoflowSim's ports.
constexpr BitRate kCoflowPortRate{8.0 * 128 * (1 << 20)};

std::string cluster_for(const std::string& gpu) {
  const auto is = [&](const char* model) { return gpu.find(model) != std::string::npos; };
  if (is("V100") || is("P100")) return "dgx-v100";
  return is("H100") || is("H200") || is("H800") || is("H20") || is("B200") ? "dgx-h100" : "dgx-a100";
}

std::optional<std::string> gpu_for(const std::string& recorded) {
  for (const char* name : {"v100", "a100", "h100", "h200"}) {
    if (lowercase(recorded).find(name) != std::string::npos) return name;
  }
  return std::nullopt;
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
  apply_hardware_flags(flags, workload.scenario.hardware);
  workload.power = sim::power_of(workload.scenario, *workload.catalogue);
  if (!flags.telemetry.empty()) workload.telemetry = sim::read_telemetry(flags.telemetry);
  if (flags.drive) sim::drive(*workload.telemetry, workload.power);
  std::ranges::move(sim::settle_clocks(workload.scenario, workload.power),
                    std::back_inserter(workload.scenario.topology.notes));
  return workload;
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
  }
  return sim::read_trace(flags.file, options);
}

Workload read_replay(const ScenarioFlags& flags) {
  auto [graph, summary] = read_trace(flags);
  ScenarioOptions options = scenario_options(flags.assumed);
  options.topology = flags.topology;
  const bool is_coflows = summary.format == sim::TraceFormat::coflow;
  const bool chooses = !flags.topology && !flags.assumed.link_rate && !is_coflows && !summary.link_rate;
  if (chooses) options.topology = cluster_for(summary.gpu);
  if (is_coflows && !flags.assumed.link_rate) options.assumed_link_rate = kCoflowPortRate;
  if (summary.link_rate && !flags.assumed.link_rate) options.assumed_link_rate = *summary.link_rate;
  Scenario scenario =
      scenario_of(summary.job.empty() ? job_name_for(flags.file) : summary.job, std::move(graph), options);
  if (chooses)
    scenario.topology.notes.push_back(
        fmt::format("No --topology was given, so the cluster is {}.", *options.topology));
  ScenarioFlags own = flags;
  if (!own.gpus.gpu && !flags.topology) own.gpus.gpu = gpu_for(summary.gpu);
  return announced(finished({std::move(scenario), std::move(summary), gpu_catalogue(own.gpus)}, own));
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
