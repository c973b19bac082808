#include <fmt/core.h>

#include <algorithm>

#include "cli/scenario_input.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/input_file.h"
#include "scheduler/base/output_file.h"
#include "scheduler/base/text.h"
#include "scheduler/scenario/topology_writer.h"
#include "sim/report/calibration_report.h"
#include "sim/report/gpu_fit_report.h"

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

std::vector<sim::NcclLog> read_logs(const CalibrateOptions& options) {
  const sim::NcclLogHints hints = hints_in(options);
  std::vector<sim::NcclLog> logs;
  for (const std::filesystem::path given : options.logs) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(given, ignored);
    const std::size_t before = logs.size();
    for (const std::filesystem::path& file : is_folder ? files_in(given) : std::vector{given}) {
      if (is_a_scenario(file)) continue;  // Such as an earlier fit.
      const std::vector<sim::NcclLog> found =
          sim::parse_nccl_logs(read_input_file(file, kLargestLog), file, hints);
      if (found.empty() && is_folder)
        fmt::print(stderr, "{} has no nccl-tests table, and is passed over.\n", printable(file.string()));
      logs.insert(logs.end(), found.begin(), found.end());
    }
    if (logs.size() == before) throw InputError({given}, "has no nccl-tests table with a size above zero");
  }
  return logs;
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
  const sim::Gpu& gpu = catalogue->gpu_of({}, {});
  return sim::fit_curve(curves, gpu, catalogue->curve_for(gpu, {}), !options.only_checks);
}

void calibrate_gpus(const CalibrateOptions& options) {
  const FilesRead inputs;
  const sim::GpuFit fit = fit_gpus(options);
  refuse_to_overwrite(inputs, options.output);
  if (!options.output.empty()) {
    write_output_file(options.output, fmt::format("# Fitted by `echelon calibrate` to {}.\n{}",
                                                  counted(fit.rows.size(), "measurement"),
                                                  sim::calibration_as_yaml(fit.calibration)));
  }
  fmt::print("{}", options.json ? sim::fit_as_json(fit) : sim::describe_fit(fit, options.all_rows));
}

void calibrate_network(const CalibrateOptions& options) {
  if (options.topology.empty()) throw InputError("--topology is required for nccl-tests logs");
  if (options.only_checks || options.afresh || options.gpus.gpu || !options.gpus.calibrations.empty())
    throw InputError("--check, --afresh, --gpu and --calibration are not for nccl-tests logs");
  const FilesRead inputs;
  const std::vector<sim::NcclLog> logs = read_logs(options);
  ClusterDemand demand{{1}};
  for (const sim::NcclLog& log : logs) {
    demand.jobs[0] = std::max(demand.jobs[0], log.ranks);
    demand.hosts = std::max(demand.hosts, static_cast<int>(log.devices.size()));
  }
  const Topology topology = load_topology(options.topology, scenario_options(options.assumed), demand);
  refuse_to_overwrite(inputs, options.output);
  print_notes(topology);
  const sim::Calibration calibration = sim::calibrate(topology, logs);
  if (!options.output.empty()) {
    write_output_file(options.output,
                      fmt::format("# {}, fitted by `echelon calibrate` to nccl-tests on up to {}.\n{}",
                                  quote(std::filesystem::path(options.topology).filename().string()),
                                  counted(demand.jobs[0], "GPU"), topology_as_yaml(calibration.topology)));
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
