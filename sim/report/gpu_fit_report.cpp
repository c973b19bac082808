#include "sim/report/gpu_fit_report.h"

#include <fmt/core.h>

#include "base/power_units.h"
#include "base/text.h"
#include "sim/report/json.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

using FitRow = GpuFit::Row;

std::optional<double> time_error(const FitRow& row) {
  return row.measured ? std::optional(row.predicted / *row.measured - 1) : std::nullopt;
}

std::optional<double> power_error(const FitRow& row) {
  return row.measured_watts ? std::optional(*row.predicted_watts / *row.measured_watts - 1) : std::nullopt;
}

std::optional<double> mean_error_of(const GpuFit& fit, std::optional<double> (*error_of)(const FitRow&)) {
  double sum = 0;
  int count = 0;
  for (const FitRow& row : fit.rows) {
    sum += std::abs(error_of(row).value_or(0));
    count += error_of(row) ? 1 : 0;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

}  // namespace

std::string describe_fit(const GpuFit& fit, bool all_rows) {
  constexpr std::ptrdiff_t kWorstListed = 10;
  std::vector<FitRow> rows = fit.rows;
  if (!all_rows) {
    std::ranges::stable_sort(rows, {},
                             [](const FitRow& row) { return -std::abs(time_error(row).value_or(1e99)); });
    const auto wanted = std::ranges::count_if(rows, [](const FitRow& row) { return !row.measured; });
    rows.resize(std::min(std::ssize(rows), wanted + kWorstListed));
  }
  std::vector<Table::Column> columns = {{"run", kLeft}, {"measured"}, {"predicted"}, {"error"}};
  if (fit.calibration.curve) columns.insert(columns.end(), {{"power"}, {"predicted"}, {"error"}});
  Table table(columns);
  const auto error_text = [](std::optional<double> error) {
    return error ? fmt::format("{:+.1f}%", 100 * *error) : "";
  };
  for (const FitRow& row : rows) {
    std::vector<std::string> cells = {row.name, row.measured ? to_string(Seconds{*row.measured}) : "",
                                      to_string(Seconds{row.predicted}), error_text(time_error(row))};
    if (row.predicted_watts) {
      cells.insert(cells.end(), {row.measured_watts ? watts_text(*row.measured_watts) : "",
                                 watts_text(*row.predicted_watts), error_text(power_error(row))});
    }
    table.add(cells);
  }
  const auto time = mean_error_of(fit, time_error);
  const auto power = mean_error_of(fit, power_error);
  return calibration_as_yaml(fit.calibration) + "\n" + table.render() +
         (rows.size() < fit.rows.size()
              ? fmt::format("  The worst of {}; --all lists them.\n", fit.rows.size())
              : "") +
         (time ? fmt::format("The mean error is {} in time{}.\n", percent(*time),
                             power ? " and " + percent(*power) + " in power" : "")
               : "");
}

std::string fit_as_json(const GpuFit& fit) {
  const GpuCalibration& calibration = fit.calibration;
  Json object = {{"gpus", calibration.gpus},
                 {"time_error", or_null(mean_error_of(fit, time_error))},
                 {"power_error", or_null(mean_error_of(fit, power_error))},
                 {"rows", Json::array()}};
  for (const auto& constant : kTimeConstants) {
    if (calibration.times) object["constants"][constant.key] = (*calibration.times).*constant.member;
  }
  for (const auto& constant : kCurveConstants) {
    if (calibration.curve) object["constants"][constant.key] = (*calibration.curve).*constant.member;
  }
  for (const FitRow& row : fit.rows) {
    object["rows"].push_back({{"name", row.name},
                              {"measured_s", or_null(row.measured)},
                              {"predicted_s", row.predicted},
                              {"measured_w", or_null(row.measured_watts)},
                              {"predicted_w", or_null(row.predicted_watts)}});
  }
  return to_line(object);
}

}  // namespace echelon::sim
