#include "sim/report/sweep_report.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"
#include "sim/report/table.h"

namespace echelon::sim {

std::string describe_points(const Json& report) {
  std::vector<Table::Column> columns;
  for (const auto& value : report["points"][0]["values"].items())
    columns.push_back({printable(value.key()), kLeft});
  columns.insert(columns.end(), {{"policy", kLeft}, {"GPU busy"}, {"gain"}, {"end"}, {"mean completion"}});
  Table table(columns);
  for (const Json& point : report["points"]) {
    for (const Json& run : point["runs"]) {
      std::vector<std::string> cells(point["values"].begin(), point["values"].end());
      cells.insert(
          cells.end(),
          {run["policy"], percent(run["gpu_busy"]), fmt::format("{:.3f}x", run["gain"].get<double>()),
           to_string(Seconds{run["end_s"].get<double>()}),
           run["completion"].is_null() ? "-"
                                       : to_string(Seconds{run["completion"]["mean_s"].get<double>()})});
      table.add(cells);
    }
  }
  std::string text = table.render();
  for (const Json& one : report["impossible"])
    text += fmt::format("{} is impossible: {}\n", printable(one["layout"].get<std::string>()),
                        one["reason"].get<std::string>());
  return text;
}

}  // namespace echelon::sim
