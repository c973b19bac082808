#include "cli/bench_report.h"

#include <fmt/core.h>

#include "base/text.h"
#include "sim/report/json.h"

namespace echelon::cli {
namespace {

using sim::Json;

double microseconds(Seconds time) { return time.count() * 1e6; }

std::string columns_of(const driver::Measurement& measured) {
  return fmt::format("{:>10.1f} {:>7.2f} {:>7.2f} {:>6}", microseconds(measured.time),
                     measured.algorithm_bandwidth, measured.bus_bandwidth,
                     measured.wrong ? std::to_string(*measured.wrong) : "N/A");
}

Json json_of(const driver::Measurement& measured) {
  Json times = Json::array();
  for (const Seconds time : measured.times) times.push_back(microseconds(time));
  return {{"time_us", microseconds(measured.time)},
          {"algbw", measured.algorithm_bandwidth},
          {"busbw", measured.bus_bandwidth},
          {"wrong", measured.wrong ? Json(*measured.wrong) : Json()},
          {"median_us", microseconds(measured.median)},
          {"p99_us", microseconds(measured.p99)},
          {"times_us", std::move(times)},
          {"background_algbw", sim::or_null(measured.background_bandwidth)}};
}

}  // namespace

BenchReport::BenchReport(std::string collective, const driver::Sweep& sweep, int ranks, std::string device,
                         bool simulated)
    : collective_(std::move(collective)),
      sweep_(sweep),
      ranks_(ranks),
      device_(std::move(device)),
      simulated_(simulated) {}

std::string BenchReport::header() const {
  const std::string titles = fmt::format("{:>10} {:>7} {:>7} {:>6}", "time", "algbw", "busbw", "#wrong");
  const std::string units = fmt::format("{:>10} {:>7} {:>7} {:>6}", "(us)", "(GB/s)", "(GB/s)", "");
  const std::string setting =
      simulated_ ? "simulated on " + printable(device_)
                 : fmt::format("on host memory, rank 0 on {}; warmup iters: {} iters: {} validation: {}",
                               device_, sweep_.warm_ups, sweep_.iterations, sweep_.checks);
  return fmt::format("# echelon bench {}: {} ranks {}\n#\n", collective_, ranks_, setting) +
         fmt::format("#{:45} {:^33} {:^33} {:>19}\n", "", "out-of-place", "in-place", "out-of-place") +
         fmt::format("#{:>11} {:>12} {:>7} {:>6} {:>5} {} {} {:>10} {:>10}\n", "size", "count", "type",
                     "redop", "root", titles, titles, "median", "p99") +
         fmt::format("#{:>11} {:>12} {:20} {} {} {:>10} {:>10}\n", "(B)", "(elements)", "", units, units,
                     "(us)", "(us)");
}

std::string BenchReport::add(const driver::SweepRow& row) {
  rows_.push_back(row);
  const driver::Call& call = sweep_.collective;
  const bool has_a_root = is_rooted(call.kind) || !call.passes(-1, -1);
  return fmt::format("{:>12} {:>12} {:>7} {:>6} {:>5} {} {} {:>10.1f} {:>10.1f}\n", row.size.count, row.count,
                     sweep_.elements.type, call.reduces() ? sweep_.elements.reduction : "none",
                     has_a_root ? call.root : -1, columns_of(row.out_of_place), columns_of(row.in_place),
                     microseconds(row.out_of_place.median), microseconds(row.out_of_place.p99));
}

std::uint64_t BenchReport::wrong() const {
  std::uint64_t total = 0;
  for (const driver::SweepRow& row : rows_)
    total += row.out_of_place.wrong.value_or(0) + row.in_place.wrong.value_or(0);
  return total;
}

double BenchReport::mean_bus_bandwidth() const {
  double total = 0;
  for (const driver::SweepRow& row : rows_)
    total += row.out_of_place.bus_bandwidth + row.in_place.bus_bandwidth;
  return total / static_cast<double>(2 * rows_.size());
}

std::string BenchReport::footer() const {
  const std::string verdict = sweep_.checks == 0 || simulated_
                                  ? "not checked"
                                  : fmt::format("{} {}", wrong(), wrong() == 0 ? "OK" : "FAILED");
  return fmt::format("# Out of bounds values : {}\n# Avg bus bandwidth    : {:.4g}\n", verdict,
                     mean_bus_bandwidth());
}

Json BenchReport::json() const {
  Json rows = Json::array();
  for (const driver::SweepRow& row : rows_) {
    Json entry = {{"bytes", row.size.count}, {"count", row.count}};
    entry.update(json_of(row.out_of_place));
    entry["in_place"] = json_of(row.in_place);
    rows.push_back(std::move(entry));
  }
  return {{"collective", collective_},        {"ranks", ranks_},         {"device", device_},
          {"type", sweep_.elements.type},     {"simulated", simulated_}, {"rows", std::move(rows)},
          {"avg_busbw", mean_bus_bandwidth()}};
}

}  // namespace echelon::cli
