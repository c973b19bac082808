#include "cli/bench_comparison.h"

#include <fmt/core.h>

#include "base/text.h"
#include "bench/driver/sweep.h"
#include "scheduler/learn/paired_gain.h"
#include "sim/report/table.h"

namespace echelon::cli {
namespace {

Seconds time_in(const sim::Json& microseconds) { return Seconds{microseconds.get<double>() / 1e6}; }

Gain gain_in(const sim::Json& row) { return {row["gain"], row["gain_low"], row["gain_high"]}; }

}  // namespace

sim::Json BenchComparison::pooled(Side side, std::size_t row, bool in_place) const {
  const auto rounds = static_cast<double>(sweeps_.at(side).size());
  sim::Json all = {{"times_us", sim::Json::array()}};
  std::vector<Seconds> times;
  for (const sim::Json& sweep : sweeps_.at(side)) {
    const sim::Json& one = in_place ? sweep["rows"][row]["in_place"] : sweep["rows"][row];
    for (const char* key : {"time_us", "algbw", "busbw", "background_algbw"})
      all[key] =
          one[key].is_null() ? one[key] : sim::Json(all.value(key, 0.0) + one[key].get<double>() / rounds);
    all["wrong"] = one["wrong"].is_null()
                       ? one["wrong"]
                       : sim::Json(all.value("wrong", 0UL) + one["wrong"].get<std::uint64_t>());
    for (const sim::Json& time : one["times_us"]) {
      all["times_us"].push_back(time);
      times.push_back(time_in(time));
    }
  }
  all["median_us"] = driver::percentile(times, 0.5).count() * 1e6;
  all["p99_us"] = driver::percentile(times, 0.99).count() * 1e6;
  return all;
}

std::string BenchComparison::verdict_on(const sim::Json& row) const {
  // Less is within what a host's own work can add or save.
  constexpr double kClear = 1.05;
  const Gain gain = gain_in(row);
  const std::string measured = fmt::format("At {}, Echelon's speed over NCCL's behaviour is {}",
                                           to_string(Bytes{row["bytes"]}), to_string(gain));
  if (!background_.empty())
    return fmt::format("{}, beside a background {}.", measured, printable(background_));
  if (gain.low > kClear)
    return measured + ". Connections collide on this fabric, and further paths recover that much.";
  if (gain.high < kClear) return measured + ". There are no collisions that further paths avoid.";
  return measured + ". That does not show whether connections collide; more --rounds would.";
}

sim::Json BenchComparison::json() const {
  sim::Json report = sweeps_[kEchelon].at(0);
  double bandwidth = 0;
  for (std::size_t index = 0; index < report["rows"].size(); ++index) {
    sim::Json& row = report["rows"][index];
    const auto fill = [&](sim::Json& into, Side side) {
      into.update(pooled(side, index, false));
      into["in_place"] = pooled(side, index, true);
    };
    fill(row, kEchelon);
    fill(row["nccl"], kNccl);
    bandwidth += row["busbw"].get<double>() + row["in_place"]["busbw"].get<double>();
    PairedGain pairs;
    for (std::size_t round = 0; round < sweeps_[kNccl].size(); ++round) {
      const auto time_of = [&](Side side) {
        const sim::Json& one = sweeps_.at(side).at(round)["rows"][index];
        return time_in(one["time_us"]) + time_in(one["in_place"]["time_us"]);
      };
      pairs.add(time_of(kNccl), time_of(kEchelon));
    }
    const Gain gain = pairs.gain().value_or(Gain());
    row.update({{"gain", gain.estimate}, {"gain_low", gain.low}, {"gain_high", gain.high}});
  }
  report["avg_busbw"] = bandwidth / static_cast<double>(2 * report["rows"].size());
  report["rounds"] = sweeps_[kNccl].size();
  report["verdict"] = verdict_on(report["rows"].back());
  return report;
}

std::string BenchComparison::text_of(const sim::Json& comparison) {
  const bool has_a_background = !comparison["rows"][0]["background_algbw"].is_null();
  std::vector<sim::Table::Column> columns{{"size"}, {"NCCL"}, {"p99"},         {"Echelon"},
                                          {"p99"},  {"gain"}, {"95% interval"}};
  if (has_a_background) columns.push_back({"background's GB/s: NCCL, Echelon"});
  sim::Table table(columns);
  for (const sim::Json& row : comparison["rows"]) {
    const sim::Json& nccl = row["nccl"];
    const Gain gain = gain_in(row);
    std::vector<std::string> cells{to_string(Bytes{row["bytes"]}),
                                   to_string(time_in(nccl["time_us"])),
                                   to_string(time_in(nccl["p99_us"])),
                                   to_string(time_in(row["time_us"])),
                                   to_string(time_in(row["p99_us"])),
                                   fmt::format("{:.3f}x", gain.estimate),
                                   fmt::format("{:.3f}x to {:.3f}x", gain.low, gain.high)};
    if (has_a_background)
      cells.push_back(fmt::format("{:.3g}, {:.3g}", nccl["background_algbw"].get<double>(),
                                  row["background_algbw"].get<double>()));
    table.add(std::move(cells));
  }
  return fmt::format("{} on {} ranks, in {} rounds:\n{}\n{}\n", comparison["collective"].get<std::string>(),
                     comparison["ranks"].get<int>(), comparison["rounds"].get<int>(), table.render(),
                     comparison["verdict"].get<std::string>());
}

}  // namespace echelon::cli
