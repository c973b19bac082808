#include <fmt/core.h>

#include <algorithm>

#include "base/input_error.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "base/text.h"
#include "cli/scenario_input.h"
#include "sim/calibrate/log_placement.h"
#include "sim/report/calibration_report.h"
#include "sim/report/gpu_fit_report.h"
#include "workload/scenario/topology_writer.h"

namespace echelon::cli {
namespace {

constexpr Bytes kLargestLog{256'000'000};

sim::NcclLogHints hints_in(const CalibrateOptions& options) {
  sim::NcclLogHints hints{.ranks = options.ranks};
  if (options.collective && !(hints.kind = sim::collective_in(*options.collective)))
    throw InputError({"--collective"}, quote(*options.collective) + " is unknown; " +
                                           suggest(*options.collective, transfer_kind_names()));
  return hints;
}

bool is_a_scenario(const std::filesystem::path& file) {
  const std::string extension = lowercase(file.extension().string());
  return extension == ".yaml" || extension == ".yml";
}

/// The sweeps that can be used, and the topology that holds them.
struct Sweeps {
  Topology topology;
  std::vector<sim::NcclLog> logs;
  sim::Placements placements;
  std::vector<std::string> refusals;
};

void add_sweeps(const std::filesystem::path& file, const CalibrateOptions& options, Sweeps& sweeps) {
  const sim::NcclLogHints hints = hints_in(options);
  sim::NcclLogs found;
  try {
    found = sim::parse_nccl_logs(read_input_file(file, kLargestLog), file, hints);
  } catch (const InputError& error) {
    sweeps.refusals.emplace_back(error.what());
    return;
  }
  std::ranges::move(found.refusals, std::back_inserter(sweeps.refusals));
  for (sim::NcclLog& log : found.sweeps) {
    try {
      sweeps.placements.push_back(sim::place_ranks(log, options.hosts, sweeps.topology));
      sweeps.logs.push_back(std::move(log));
    } catch (const InputError& error) {
      sweeps.refusals.emplace_back(error.what());
    }
  }
}

/// One bad sweep does not stop a file or a folder, but each that the user named must give something.
Sweeps read_sweeps(const CalibrateOptions& options) {
  Sweeps sweeps{load_topology(options.topology, scenario_options(options.assumed), {{1}})};
  print(sweeps.topology.diagnostics);
  for (const std::filesystem::path given : options.logs) {
    std::error_code ignored;
    const std::size_t used = sweeps.logs.size();
    const std::size_t refused = sweeps.refusals.size();
    for (const std::filesystem::path& file :
         std::filesystem::is_directory(given, ignored) ? files_in(given) : std::vector{given}) {
      if (!is_a_scenario(file)) add_sweeps(file, options, sweeps);  // It may be an earlier fit.
    }
    const bool gave_some = sweeps.logs.size() > used;
    if (!gave_some && sweeps.refusals.size() == refused) throw InputError({given}, "has no logs");
    for (std::size_t at = refused; at < sweeps.refusals.size(); ++at) {
      if (!gave_some && at + 1 == sweeps.refusals.size()) throw InputError(sweeps.refusals[at]);
      sweeps.refusals[at] = "Passed over: " + printable(sweeps.refusals[at]) + ".";
      fmt::print(stderr, "{}\n", sweeps.refusals[at]);
    }
  }
  return sweeps;
}

sim::GpuFit fit_gpus(const CalibrateOptions& options) {
  const auto catalogue = gpu_catalogue(options.gpus, options.afresh);
  if (is_a_scenario(options.logs[0])) {
    ScenarioOptions reading = scenario_options(options.assumed, catalogue);
    if (!options.topology.empty()) reading.topology = options.topology;
    return sim::fit_times(options.logs, reading, *catalogue, !options.only_checks);
  }
  if (!options.gpus.gpu) throw InputError({options.logs[0]}, "needs --gpu, to say what it was measured on");
  std::vector<sim::LimitCurve> curves;
  for (const std::string& file : options.logs)
    std::ranges::move(sim::read_limit_curves(file), std::back_inserter(curves));
  const Gpu& gpu = catalogue->gpu_of({}, {});
  return sim::fit_curve(curves, gpu, catalogue->curve_for(gpu, {}), !options.only_checks);
}

void calibrate_gpus(const CalibrateOptions& options) {
  const FilesRead inputs;
  const sim::GpuFit fit = fit_gpus(options);
  refuse_to_overwrite(inputs, options.output);
  if (!options.output.empty()) {
    write_output_file(options.output, fmt::format("# Fitted by `echelon calibrate` to {}.\n{}",
                                                  counted(fit.rows.size(), "measurement"),
                                                  calibration_as_yaml(fit.calibration)));
  }
  fmt::print("{}", options.json ? sim::fit_as_json(fit) : sim::describe_fit(fit, options.all_rows));
}

void calibrate_network(const CalibrateOptions& options) {
  if (options.topology.empty()) throw InputError("--topology is required for nccl-tests logs");
  if (options.only_checks || options.afresh || options.gpus.gpu || !options.gpus.calibrations.empty())
    throw InputError("--check, --afresh, --gpu and --calibration are not for nccl-tests logs");
  const FilesRead inputs;
  const auto [topology, logs, placements, refusals] = read_sweeps(options);
  refuse_to_overwrite(inputs, options.output);
  sim::Calibration calibration = sim::calibrate(topology, logs, placements);
  if (options.json) std::ranges::copy(refusals, std::back_inserter(calibration.warnings));
  if (!options.output.empty()) {
    write_output_file(
        options.output,
        fmt::format("# {}, fitted by `echelon calibrate` to nccl-tests on up to {}.\n{}",
                    quote(std::filesystem::path(options.topology).filename().string()),
                    counted(std::ranges::max_element(logs, {}, &sim::NcclLog::gpus)->gpus(), "GPU"),
                    topology_as_yaml(calibration.topology)));
  }
  fmt::print("{}", options.json ? sim::calibration_as_json(calibration, logs)
                                : sim::describe_calibration(calibration, logs, options.all_rows));
}

}  // namespace

int run_calibrate(const CalibrateOptions& options) {
  const auto is_of_gpus = [](const std::string& file) {
    return is_a_scenario(file) || sim::has_limit_curves(file);
  };
  const bool fits_gpus = is_of_gpus(options.logs[0]);
  for (const std::string& file : options.logs) {
    if (is_of_gpus(file) != fits_gpus || is_a_scenario(file) != is_a_scenario(options.logs[0]))
      throw InputError({file},
                       "is of another kind than " + quote(options.logs[0]) + "; calibrate them apart");
  }
  fits_gpus ? calibrate_gpus(options) : calibrate_network(options);
  if (!options.json && options.output.empty() && !options.only_checks)
    fmt::print("Nothing was written; -o FILE keeps the fitted {}.\n", fits_gpus ? "constants" : "topology");
  return 0;
}

}  // namespace echelon::cli
