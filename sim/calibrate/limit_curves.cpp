#include "sim/calibrate/limit_curves.h"

#include <algorithm>
#include <array>
#include <fstream>
#include <map>

#include "base/csv_rows.h"
#include "base/text.h"

namespace echelon::sim {
namespace {

const std::array<std::string, 3> kLimitColumns = {"power_limit", "time_per_epoch", "average_power"};

struct Measurements {
  SourceLine where;
  std::map<double, std::vector<LimitPoint>> by_limit;
};

std::array<std::size_t, 3> columns_in(const CsvRow& header) {
  std::array<std::size_t, 3> columns{};
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const auto found = std::ranges::find(header.cells, kLimitColumns.at(index), lowercase);
    if (found == header.cells.end())
      header.fail("the header has no column " + quote(kLimitColumns.at(index)));
    columns.at(index) = found - header.cells.begin();
  }
  return columns;
}

LimitCurve curve_of(const std::string& workload, const Measurements& measured) {
  LimitCurve curve{workload};
  for (const auto& [limit, points] : measured.by_limit) {
    LimitPoint mean{limit};
    for (const LimitPoint& point : points) {
      mean.seconds += point.seconds / static_cast<double>(points.size());
      mean.watts += point.watts / static_cast<double>(points.size());
    }
    points.empty() ? curve.wanted.push_back(limit) : curve.points.push_back(mean);
  }
  if (curve.points.size() < 2 || measured.by_limit.begin()->second.empty() ||
      measured.by_limit.rbegin()->second.empty())
    throw InputError(measured.where, "workload " + quote(workload) +
                                         " needs measurements at two limits, its lowest and highest");
  return curve;
}

}  // namespace

bool has_limit_curves(const std::filesystem::path& file) {
  std::error_code unreadable;
  if (!std::filesystem::is_regular_file(file, unreadable)) return false;
  std::string start(4096, ' ');
  std::ifstream(file).read(start.data(), std::ssize(start));
  return lowercase(file.extension().string()) == ".csv" ||
         lowercase(start).find(kLimitColumns[1]) != std::string::npos;
}

std::vector<LimitCurve> read_limit_curves(const std::filesystem::path& file) {
  std::optional<std::array<std::size_t, 3>> columns;
  std::size_t width = 0;
  std::map<std::string, Measurements> workloads;
  for_each_row(file, [&](const CsvRow& row) {
    if (!columns) {
      columns = columns_in(row);
      width = row.cells.size();
      return;
    }
    if (row.cells.size() != width)
      row.fail("the row has " + counted(row.cells.size(), "cell") + ", and the header " +
               std::to_string(width));
    const auto positive = [&](std::size_t index) {
      const double value = row.number(columns->at(index), kLimitColumns.at(index));
      if (value < 1e-9 || value > 1e9)
        row.fail(kLimitColumns.at(index) + " must be above zero, and at most 1e9");
      return value;
    };
    std::vector<std::string> names;
    for (std::size_t cell = 0; cell < width; ++cell) {
      if (std::ranges::count(*columns, cell) == 0 && !row.cells[cell].empty())
        names.push_back(row.cells[cell]);
    }
    auto& points =
        workloads.try_emplace(join(names, " "), Measurements{row.where}).first->second.by_limit[positive(0)];
    if (!row.cells[columns->at(1)].empty() || !row.cells[columns->at(2)].empty())
      points.push_back({positive(0), positive(1), positive(2)});
  });
  if (workloads.empty()) throw InputError({file}, "has no measurements");
  std::vector<LimitCurve> curves;
  curves.reserve(workloads.size());
  for (const auto& [workload, measured] : workloads) curves.push_back(curve_of(workload, measured));
  return curves;
}

}  // namespace echelon::sim
