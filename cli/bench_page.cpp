#include <fmt/core.h>

#include <algorithm>

#include "cli/bench_report.h"
#include "sim/report/page.h"

namespace echelon::cli {
namespace {

sim::Json distribution_of(const sim::Json& measured) {
  auto times = measured["times_us"].get<std::vector<double>>();
  std::ranges::sort(times);
  sim::Json points = sim::Json::array();
  for (std::size_t index = 0; index < times.size(); ++index)
    points.push_back(
        {times[index] / 1e6, static_cast<double>(index + 1) / static_cast<double>(times.size())});
  return points;
}

}  // namespace

std::string bench_page(const sim::Json& report) {
  using sim::Json;
  const Json& largest = *std::ranges::max_element(report["rows"], {},
                                                  [](const Json& row) { return row["bytes"].get<double>(); });
  const std::string size = to_string(Bytes{largest["bytes"]});
  const auto time = [](const Json& microseconds) {
    return to_string(Seconds{microseconds.get<double>() / 1e6});
  };
  Json sweeps = Json::array();
  Json distributions = Json::array();
  Json rows = Json::array();
  for (const bool is_nccl : {true, false}) {
    if (is_nccl && !largest.contains("nccl")) continue;
    const char* name = is_nccl ? "NCCL's behaviour" : report["simulated"] ? "simulated" : "Echelon";
    Json points = Json::array();
    for (const Json& row : report["rows"]) {
      const Json& side = is_nccl ? row["nccl"] : row;
      points.push_back({row["bytes"], side["busbw"]});
      rows.push_back({name, to_string(Bytes{row["bytes"]}), time(side["time_us"]), time(side["median_us"]),
                      time(side["p99_us"]), fmt::format("{:.3g}", side["busbw"].get<double>())});
    }
    std::sort(points.begin(), points.end());
    sweeps.push_back({{"name", name}, {"points", std::move(points)}});
    distributions.push_back(
        {{"name", name}, {"points", distribution_of(is_nccl ? largest["nccl"] : largest)}});
  }
  const Json sections = {{{"heading", "Bandwidth by size"},
                          {"hint", "Bus bandwidth is the rate at which each rank sends, as in nccl-tests."},
                          {"plot",
                           {{"marks", "lines"},
                            {"x", {{"label", "size"}, {"unit", "bytes"}}},
                            {"y", {{"label", "bus bandwidth, GB/s"}, {"unit", "number"}}},
                            {"series", sweeps}}}},
                         {{"heading", "Completion times at " + size},
                          {"hint", "An iteration is complete when its slowest rank is."},
                          {"plot",
                           {{"marks", "steps"},
                            {"x", {{"label", "time"}, {"unit", "time"}}},
                            {"y",
                             {{"label", "share of the iterations that complete within that time"},
                              {"unit", "share"},
                              {"most", 1}}},
                            {"series", distributions}}}},
                         {{"heading", "Every size"},
                          {"hint", "These are the times out of place."},
                          {"table",
                           {{"titles", {"", "size", "mean", "median", "p99", "bus GB/s"}},
                            {"rows", rows},
                            {"text_columns", 1}}}}};
  return sim::document_of({{"title", fmt::format("{} on {} ranks", report["collective"].get<std::string>(),
                                                 report["ranks"].get<int>())},
                           {"verdict", report.value("verdict", fmt::format("At {}, it takes {}.", size,
                                                                           time(largest["time_us"])))},
                           {"sections", sections},
                           {"notes", Json::array()}});
}

}  // namespace echelon::cli
