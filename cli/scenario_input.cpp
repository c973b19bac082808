#include "cli/scenario_input.h"

#include <fmt/core.h>

#include <cmath>

#include "cli/locations.h"
#include "scheduler/base/input_error.h"

namespace echelon::cli {
namespace {

template <typename Parser, typename... More>
auto parse_flag(const char* flag, Parser parser, const std::string& text, More... more) {
  try {
    return parser(text, more...);
  } catch (const InputError& error) {
    throw InputError({flag}, error.what());
  }
}

}  // namespace

ScenarioOptions scenario_options() { return {{data_folder() / "topologies"}}; }

Scenario read_scenario(const ScenarioFlags& flags) {
  ScenarioOptions options = scenario_options();
  options.assumed_link_rate = parse_flag("--link-rate", parse_rate, flags.link_rate);
  options.topology = flags.topology;
  Scenario scenario = load_scenario(flags.file, options);
  Hardware& hardware = scenario.hardware;
  if (flags.jitter)
    hardware.jitter = parse_flag("--jitter", parse_share, *flags.jitter, Hardware::kMostJitter);
  if (flags.seed) hardware.seed = *flags.seed;
  if (flags.window) hardware.window = parse_flag("--window", parse_bytes, *flags.window);
  if (flags.overlap_slowdown)
    hardware.overlap_slowdown =
        parse_flag("--overlap-slowdown", parse_share, *flags.overlap_slowdown, Hardware::kMostSlowdown);
  if (scenario.topology_assumed) {
    fmt::print(stderr, "The scenario has no topology, so each rank has its own {} link (--link-rate).\n",
               to_string(options.assumed_link_rate));
  }
  return scenario;
}

sim::SearchOptions search_options(const ScenarioFlags& flags) {
  if (std::isnan(flags.effort)) throw InputError("--effort needs a number");
  return {flags.classes, parse_flag("--floor", parse_share, flags.floor, 1.0), flags.effort,
          !flags.no_phases};
}

}  // namespace echelon::cli
