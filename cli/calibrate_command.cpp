#include <fmt/core.h>

#include <algorithm>

#include "cli/scenario_input.h"
#include "scheduler/base/input_error.h"
#include "scheduler/base/input_file.h"
#include "scheduler/base/output_file.h"
#include "scheduler/base/text.h"
#include "scheduler/scenario/topology_writer.h"
#include "sim/report/calibration_report.h"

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

std::vector<sim::NcclLog> read_logs(const CalibrateOptions& options) {
  const sim::NcclLogHints hints = hints_in(options);
  std::vector<sim::NcclLog> logs;
  for (const std::filesystem::path given : options.logs) {
    std::error_code ignored;
    const bool is_folder = std::filesystem::is_directory(given, ignored);
    const std::size_t before = logs.size();
    for (const std::filesystem::path& file : is_folder ? files_in(given) : std::vector{given}) {
      const std::vector<sim::NcclLog> found =
          sim::parse_nccl_logs(read_input_file(file, kLargestLog), file, hints);
      if (!found.empty()) refuse_to_overwrite(file, options.output);
      if (found.empty() && is_folder)
        fmt::print(stderr, "{} has no nccl-tests table, and is passed over.\n", printable(file.string()));
      logs.insert(logs.end(), found.begin(), found.end());
    }
    if (logs.size() == before) throw InputError({given}, "has no nccl-tests table with a size above zero");
  }
  return logs;
}

}  // namespace

int run_calibrate(const CalibrateOptions& options) {
  refuse_to_overwrite(options.topology, options.output);
  const std::vector<sim::NcclLog> logs = read_logs(options);
  ClusterDemand demand{{1}};
  for (const sim::NcclLog& log : logs) {
    demand.jobs[0] = std::max(demand.jobs[0], log.ranks);
    demand.hosts = std::max(demand.hosts, static_cast<int>(log.devices.size()));
  }
  const Topology topology = load_topology(options.topology, scenario_options(options.assumed), demand);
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
  if (!options.json && options.output.empty())
    fmt::print("Nothing was written; -o FILE keeps the fitted topology.\n");
  return 0;
}

}  // namespace echelon::cli
