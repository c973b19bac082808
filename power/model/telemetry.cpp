#include "power/model/telemetry.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "base/csv_rows.h"
#include "base/input_file.h"
#include "base/text.h"

namespace echelon::sim {
namespace {

struct Columns {
  std::size_t time = 0;
  std::size_t value = 1;
};

/// Absent if the row is no header. A column with no name, such as pandas' index, is not the value.
std::optional<Columns> columns_named_in(const CsvRow& row) {
  std::optional<std::size_t> time;
  std::optional<std::size_t> value;
  std::vector<std::size_t> others;
  for (std::size_t cell = 0; cell < row.cells.size(); ++cell) {
    const std::string name = lowercase(row.cells[cell]);
    if (!time && name.starts_with("time")) {
      time = cell;
    } else if (name.starts_with("value")) {
      value = cell;
    } else if (!name.empty()) {
      others.push_back(cell);
    }
  }
  if (!time) return std::nullopt;
  if (!value && others.size() != 1) row.fail("the header does not say which column is read; name it 'value'");
  return Columns{*time, value ? *value : others[0]};
}

/// As pandas, spreadsheets and nvidia-smi write a reading that failed.
bool is_missing(const std::string& cell) {
  constexpr std::string_view kMarks[] = {"",     "nan",   "-nan", "na",   "<na>",           "n/a",
                                         "#n/a", "[n/a]", "null", "none", "[not supported]"};
  return std::ranges::count(kMarks, lowercase(cell)) > 0;
}

std::vector<Reading> read_readings(const std::filesystem::path& file) {
  std::vector<Reading> readings;
  Columns columns;
  for_each_row(file, [&](const CsvRow& row) {
    // Files that were joined have a header each.
    if (const auto named = parse_number(row.cells[0]) ? std::nullopt : columns_named_in(row)) {
      columns = *named;
      return;
    }
    if (row.cells.size() > std::max(columns.time, columns.value)) {
      if (is_missing(row.cells[columns.time]) || is_missing(row.cells[columns.value])) return;
    } else if (row.is_unfinished) {
      return;  // Its writer was killed.
    }
    const Reading reading{row.number(columns.time, "time"), row.number(columns.value, "value")};
    if (reading.value >= 0) readings.push_back(reading);
  });
  std::ranges::stable_sort(readings, {}, &Reading::time);
  return readings;
}

/// A recording often begins before the job and ends after it. It works from the first time that some GPU is
/// halfway to its highest power, to the last.
std::pair<double, double> working_time(const Telemetry& telemetry) {
  std::pair time{kInfinity, -kInfinity};
  for (const auto& [rank, readings] : telemetry.watts) {
    const auto [least, most] = std::ranges::minmax(readings, {}, &Reading::value);
    for (const Reading& reading : readings) {
      if (2 * reading.value >= least.value + most.value)
        time = {std::min(time.first, reading.time), std::max(time.second, reading.time)};
    }
  }
  if (!telemetry.watts.empty()) return time;
  for (const Telemetry::Metric* metric : {&telemetry.celsius, &telemetry.clock_mhz}) {
    for (const auto& [rank, readings] : *metric) time.first = std::min(time.first, readings[0].time);
  }
  return {time.first, kInfinity};
}

double median_of(std::vector<Reading> readings) {
  const auto middle = readings.begin() + std::ssize(readings) / 2;
  std::ranges::nth_element(readings, middle, {}, &Reading::value);
  return middle->value;
}

}  // namespace

double mean_of(const std::vector<Reading>& readings) {
  return std::transform_reduce(readings.begin(), readings.end(), 0.0, std::plus(),
                               [](const Reading& reading) { return reading.value; }) /
         static_cast<double>(readings.size());
}

Telemetry read_telemetry(const std::filesystem::path& folder) {
  Telemetry telemetry;
  const std::map<std::string, Telemetry::Metric*> metrics = {{"gpu_power", &telemetry.watts},
                                                             {"gpu_thermal", &telemetry.celsius},
                                                             {"sm_clock", &telemetry.clock_mhz}};
  bool has_any = false;
  for (const std::filesystem::path& file : files_in(folder)) {
    const std::string name = lowercase(file.stem().string());
    const std::size_t mark = name.rfind('_');
    const auto metric = metrics.find(name.substr(0, mark));
    const auto rank = parse_integer(name.substr(mark + 1));
    if (lowercase(file.extension().string()) != ".csv" || metric == metrics.end() || !rank) continue;
    if (*rank < 0 || *rank >= kMostRanks) throw InputError({file}, "its rank is out of range");
    if (std::vector<Reading> readings = read_readings(file); !readings.empty()) {
      (*metric->second)[static_cast<int>(*rank)] = std::move(readings);
      has_any = true;
    }
  }
  if (!has_any)
    throw InputError({folder}, "has no readings in gpu_power_N.csv, gpu_thermal_N.csv or sm_clock_N.csv");
  const std::pair working = working_time(telemetry);
  for (const auto& [name, metric] : metrics) {
    for (auto& [rank, readings] : *metric) {
      std::erase_if(readings, [&](const Reading& one) {
        return one.time < working.first || one.time > working.second;
      });
      for (Reading& reading : readings) reading.time -= working.first;
    }
    std::erase_if(*metric, [](const auto& entry) { return entry.second.empty(); });
  }
  return telemetry;
}

void drive(const Telemetry& telemetry, ClusterPower& power) {
  int number = 0;
  for (JobPower& job : power) {
    for (RankPower& rank : job.ranks) {
      if (telemetry.clock_mhz.contains(number)) {
        const double recorded = median_of(telemetry.clock_mhz.at(number)) / rank.gpu->clock_mhz;
        rank.clock = std::clamp(recorded, ClockCurve::kLeastClock, rank.clock);
      }
      if (telemetry.celsius.contains(number) && telemetry.watts.contains(number)) {
        rank.inlet = median_of(telemetry.celsius.at(number)) -
                     rank.gpu->kelvin_per_watt * mean_of(telemetry.watts.at(number));
      }
      ++number;
    }
  }
  for (const Telemetry::Metric* metric : {&telemetry.watts, &telemetry.celsius, &telemetry.clock_mhz}) {
    if (metric->empty() || metric->rbegin()->first < number) continue;
    throw InputError({"--drive"}, fmt::format("the telemetry has rank {}, and the jobs have {}",
                                              metric->rbegin()->first, counted(number, "rank")));
  }
}

}  // namespace echelon::sim
