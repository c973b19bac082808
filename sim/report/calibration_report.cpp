#include "sim/report/calibration_report.h"

#include <fmt/core.h>

#include <cmath>
#include <filesystem>

#include "base/text.h"
#include "sim/report/json.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

constexpr std::array kTitles{
    "NVLink payload rate", "NVLink latency", "NIC payload rate", "NIC latency", "launch",    "ramp", "copy",
    "ring step",           "tree step",      "ring rate",        "send rate",   "relay rate"};
constexpr std::array kKeys{"nvlink_bytes_per_s", "nvlink_latency_s", "nic_bytes_per_s",  "nic_latency_s",
                           "launch_s",           "ramp_s",           "copy_bytes_per_s", "ring_step_s",
                           "tree_step_s",        "ring_bytes_per_s", "send_bytes_per_s", "relay_bytes_per_s"};
static_assert(kTitles.size() == Tuning::kCount && kKeys.size() == Tuning::kCount);
/// Above this mean error at large sizes, the topology is probably not the logs' cluster.
constexpr double kPoorFit = 0.1;

/// The mean of the relative errors' sizes.
class MeanError {
 public:
  void add(const NcclLog& log, const std::vector<Seconds>& times, bool large) {
    for (std::size_t row = 0; row < times.size(); ++row) {
      if ((log.rows[row].size >= Calibration::kLargeSize) != large) continue;
      sum_ += std::abs(times[row] / log.rows[row].time - 1);
      ++count_;
    }
  }

  bool is_known() const { return count_ > 0; }
  double value() const { return sum_ / count_; }
  std::string text() const { return is_known() ? fmt::format("{:.1f}%", 100 * value()) : "-"; }
  Json json() const { return is_known() ? Json(value()) : Json(); }

 private:
  double sum_ = 0;
  double count_ = 0;
};

MeanError error_of(const NcclLog& log, const std::vector<Seconds>& times, bool large) {
  MeanError error;
  error.add(log, times, large);
  return error;
}

MeanError large_error_of(const std::vector<NcclLog>& logs, const Calibration::Times& times) {
  MeanError error;
  for (std::size_t index = 0; index < logs.size(); ++index) error.add(logs[index], times[index], true);
  return error;
}

std::string name_of(const NcclLog& log) { return std::filesystem::path(log.file).filename(); }

std::string value_text(std::size_t setting, double value) {
  if (!Tuning::is_rate(setting)) return to_string(Seconds{value});
  return value > 0 ? to_string(Bytes{static_cast<std::uint64_t>(value)}) + "/s" : "-";
}

std::vector<std::string> warnings_of(const Calibration& calibration, const std::vector<NcclLog>& logs) {
  std::vector<std::string> warnings = calibration.warnings;
  const MeanError error = large_error_of(logs, calibration.times_after);
  if (!error.is_known()) warnings.emplace_back("No log reaches 32 MiB, so the rates are poorly determined.");
  if (error.is_known() && error.value() > kPoorFit)
    warnings.emplace_back(
        "The fit is poor. Check the hosts' GPUs and NICs, and the topology's nccl.allreduce.");
  return warnings;
}

std::string residuals_text(const NcclLog& log, const std::vector<Seconds>& times) {
  Table table({{"size"}, {"logged"}, {"fitted"}, {"error"}});
  for (std::size_t row = 0; row < times.size(); ++row) {
    const auto [size, time] = log.rows[row];
    table.add({to_string(size), to_string(time), to_string(times[row]),
               fmt::format("{:+.1f}%", 100 * (times[row] / time - 1))});
  }
  return printable(name_of(log)) + "\n" + table.render() + "\n";
}

}  // namespace

std::string describe_calibration(const Calibration& calibration, const std::vector<NcclLog>& logs,
                                 bool all_rows) {
  Table settings({{"setting", Table::Align::left}, {"was"}, {"fitted"}});
  for (std::size_t setting = 0; setting < Tuning::kCount; ++setting) {
    settings.add({kTitles.at(setting), value_text(setting, calibration.before.values.at(setting)),
                  calibration.fitted.at(setting) ? value_text(setting, calibration.after.values.at(setting))
                                                 : "not in the logs"});
  }
  Table errors({{"log", Table::Align::left},
                {"collective", Table::Align::left},
                {"ranks"},
                {"sizes"},
                {"error from 32 MiB"},
                {"was"},
                {"below 32 MiB"}});
  std::string details;
  std::string notes;
  for (std::size_t index = 0; index < logs.size(); ++index) {
    const NcclLog& log = logs[index];
    const std::vector<Seconds>& times = calibration.times_after[index];
    errors.add({name_of(log), echelon::name_of(log.kind), std::to_string(log.ranks),
                std::to_string(log.rows.size()), error_of(log, times, true).text(),
                error_of(log, calibration.times_before[index], true).text(),
                error_of(log, times, false).text()});
    if (all_rows) details += residuals_text(log, times);
    if (!log.notes.empty()) notes += printable(name_of(log)) + ": " + join(log.notes, " ") + "\n";
  }
  for (const std::string& warning : warnings_of(calibration, logs)) notes += "Warning: " + warning + "\n";
  return settings.render() + "\n" + errors.render() + "\n" + details + notes;
}

std::string calibration_as_json(const Calibration& calibration, const std::vector<NcclLog>& logs) {
  Json settings;
  for (std::size_t setting = 0; setting < Tuning::kCount; ++setting) {
    settings[kKeys.at(setting)] = {{"before", calibration.before.values.at(setting)},
                                   {"after", calibration.after.values.at(setting)},
                                   {"fitted", calibration.fitted.at(setting)}};
  }
  Json sweeps = Json::array();
  for (std::size_t index = 0; index < logs.size(); ++index) {
    const NcclLog& log = logs[index];
    const std::vector<Seconds>& times = calibration.times_after[index];
    Json rows = Json::array();
    for (std::size_t row = 0; row < times.size(); ++row)
      rows.push_back({{"bytes", log.rows[row].size.count},
                      {"logged_s", log.rows[row].time.count()},
                      {"before_s", calibration.times_before[index][row].count()},
                      {"fitted_s", times[row].count()}});
    sweeps.push_back({{"file", log.file},
                      {"collective", echelon::name_of(log.kind)},
                      {"ranks", log.ranks},
                      {"groups", log.groups},
                      {"error", error_of(log, times, true).json()},
                      {"notes", log.notes},
                      {"rows", std::move(rows)}});
  }
  return to_line({{"error", large_error_of(logs, calibration.times_after).json()},
                  {"error_before", large_error_of(logs, calibration.times_before).json()},
                  {"settings", std::move(settings)},
                  {"logs", std::move(sweeps)},
                  {"warnings", warnings_of(calibration, logs)}});
}

}  // namespace echelon::sim
