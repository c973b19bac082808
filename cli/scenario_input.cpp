#include "cli/scenario_input.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <utility>

#include "base/power_units.h"
#include "cli/locations.h"
#include "workload/trace/trace.h"

namespace echelon::cli {

void print(const Diagnostics& diagnostics) {
  for (const std::string& text : diagnostics.texts()) fmt::print(stderr, "{}\n", text);
}

std::shared_ptr<GpuCatalogue> gpu_catalogue(const GpuFlags& flags, bool is_afresh) {
  return std::make_shared<GpuCatalogue>(data_folder() / "gpus",
                                        GpuCatalogue::Choices{flags.gpu, flags.calibrations, is_afresh});
}

ScenarioOptions scenario_options(const AssumedFlags& flags, const std::shared_ptr<GpuCatalogue>& catalogue) {
  ScenarioOptions options{
      .topology_folders = {data_folder() / "topologies"},
      .assumed_gpus_per_node = flags.gpus_per_node,
      .assumed_oversubscription = parse_flag("--oversubscription", parse_ratio, flags.oversubscription),
      .model_folders = {data_folder() / "models"},
      .gpus = catalogue ? catalogue : gpu_catalogue({})};
  if (flags.link_rate) options.assumed_link_rate = parse_flag("--link-rate", parse_rate, *flags.link_rate);
  return options;
}

Topology read_topology(const std::string& name, const AssumedFlags& flags, int gpus) {
  Topology topology = load_topology(name, scenario_options(flags), {{gpus}});
  print(topology.diagnostics);
  return topology;
}

void apply_hardware_flags(const ScenarioFlags& flags, Hardware& hardware) {
  if (flags.jitter)
    hardware.jitter = parse_flag("--jitter", parse_share, *flags.jitter, Hardware::kMostJitter);
  if (flags.seed) hardware.seed = *flags.seed;
  if (flags.power_limit) hardware.power_limit = parse_flag("--power-limit", parse_watts, *flags.power_limit);
  if (flags.window) hardware.window = parse_flag("--window", parse_bytes, *flags.window);
  if (flags.overlap_slowdown)
    hardware.overlap_slowdown =
        parse_flag("--overlap-slowdown", parse_share, *flags.overlap_slowdown, Hardware::kMostSlowdown);
}

void refuse_to_overwrite(const FilesRead& inputs, const std::string& output) {
  if (inputs.contains(output)) throw InputError({output}, "is an input itself; give the output another name");
  std::error_code absent;
  if (std::filesystem::is_regular_file(output, absent) && is_trace(output))
    throw InputError({output}, "is a trace or a part of one; give the output another name");
}

sim::SearchOptions search_options(const ScenarioFlags& flags) {
  if (std::isnan(flags.effort)) throw InputError("--effort needs a number");
  return {flags.classes, parse_flag("--floor", parse_share, flags.floor, 1.0), flags.effort,
          !flags.no_phases};
}

void apply_lasting_faults(Topology& topology) {
  std::map<LinkIndex, double> speeds;
  bool leaves_any_out = false;
  for (const LinkFault& fault : std::exchange(topology.fabric.faults, {})) {
    const bool lasts = fault.lasts_throughout();
    leaves_any_out = leaves_any_out || !lasts || fault.loss > 0 || fault.is_down;
    double& speed = speeds.try_emplace(fault.link & ~1U, 1).first->second;
    if (lasts) speed = std::min(speed, fault.speed);
  }
  for (const auto& [index, speed] : speeds) {
    const Link& link = topology.links()[index];
    topology.set_wire(index, {{speed * link.rate.bits_per_second}, link.latency});
  }
  if (leaves_any_out)
    fmt::print(stderr,
               "Faults that drop packets or have times are left out, as only --network packet has them.\n");
}

}  // namespace echelon::cli
