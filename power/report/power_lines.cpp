#include <fmt/core.h>

#include <cmath>

#include "power/model/energy.h"
#include "power/report/energy_report.h"
#include "sim/engine/shared_gpus.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kBins = 400;

using Line = std::vector<double>;  // NaN where there is nothing to show.

void spread_over_bins(Line& line, double from, double to, double height) {
  for (auto bin = static_cast<std::size_t>(from); bin < kBins && static_cast<double>(bin) < to; ++bin) {
    const auto begin = static_cast<double>(bin);
    line[bin] += height * (std::min(to, begin + 1) - std::max(from, begin));
  }
}

/// It starts where it settles in the long run.
Line warming(const Line& watts, const RankPower& rank, double celsius, double bin_seconds) {
  const double step = 1 - std::exp(-bin_seconds / rank.gpu->time_constant.count());
  Line line;
  line.reserve(watts.size());
  for (const double drawn : watts) line.push_back(celsius += step * (rank.celsius_at(drawn) - celsius));
  return line;
}

/// Over the ranks that have been read by the middle of each bin: their mean, or else the highest.
Line recorded_line(const Telemetry::Metric& metric, double bin_seconds, bool is_the_mean) {
  Line line(kBins, NAN);
  for (std::size_t bin = 0; bin < kBins; ++bin) {
    double count = 0;
    for (const auto& [rank, readings] : metric) {
      const double time = (static_cast<double>(bin) + 0.5) * bin_seconds;
      const auto after = std::ranges::upper_bound(readings, time, {}, &Reading::time);
      if (after == readings.end()) continue;
      const double value = (after == readings.begin() ? after : after - 1)->value;
      line[bin] = ++count == 1  ? value
                  : is_the_mean ? std::lerp(line[bin], value, 1 / count)
                                : std::max(line[bin], value);
    }
  }
  return line;
}

Json json_of_line(const std::string& name, const Line& line) {
  Json values = Json::array();
  for (const double value : line)
    values.push_back(std::isnan(value) ? Json() : Json(std::round(100 * value) / 100));
  return {{"name", name}, {"values", std::move(values)}};
}

}  // namespace

Json EnergyReport::lines(const History& history, Seconds until) const {
  const Model& model = *history.run->model;

  const Energy energy = energy_of(model.scenario(), power_, history.run->outcome);
  const Draws draws = draws_of(model.scenario(), power_);
  const auto hot_job = static_cast<std::size_t>(
      std::ranges::max_element(energy.jobs, {}, &JobEnergy::celsius) - energy.jobs.begin());
  const Job& job = model.scenario().jobs[hot_job];
  const int hot_rank = energy.jobs[hot_job].hottest;
  const RankPower& hot = power_[hot_job].ranks[hot_rank];
  const double hot_draw = hot.draw() * shares_of_worker(job)[hot_rank];

  const double gpus = model.gpu_count();
  const std::vector<int> ranks = ranks_on_gpus(model.scenario());
  double resting = 0;
  for (std::size_t index = 0; index < power_.size(); ++index) {
    const std::vector<GpuIndex>& placement = model.scenario().jobs[index].placement;
    for (std::size_t rank = 0; rank < placement.size(); ++rank)
      resting += power_[index].ranks[rank].curve.base / ranks[placement[rank]] / gpus;
  }
  const double bin_seconds = until.count() / kBins;
  const double end = std::min(history.run->outcome.end.count(), history.recorded.until);
  Line mean(kBins, resting);
  Line hottest(kBins, hot.curve.base);
  std::vector<double> busy_until(ranks.size());  // A GPU's computations may overlap.
  for (const TaskSpan& span : history.recorded.spans) {
    const Step& step = model.jobs()[span.job].steps[span.task];
    if (step.is_transfer() || step.idle) continue;
    const Job& own = model.scenario().jobs[span.job];
    const std::uint32_t lanes = own.graph.lanes();
    for (const GpuIndex gpu : std::span(own.placement).subspan(step.worker * lanes, lanes)) {
      double& last = busy_until[gpu];
      const double from = std::max(span.start / bin_seconds, last);
      last = std::max(std::min(span.end, end) / bin_seconds, from);
      spread_over_bins(mean, from, last, draws[span.job][step.worker] / lanes / gpus);
      if (gpu == job.placement[hot_rank]) spread_over_bins(hottest, from, last, hot_draw);
    }
  }
  for (Line* line : {&mean, &hottest})
    line->resize(std::min<std::size_t>(kBins, std::llround(end / bin_seconds)));

  const std::string name =
      fmt::format("hottest GPU ({}rank {})", power_.size() > 1 ? job.name + " " : "", hot_rank);
  Json lines = {{"interval", bin_seconds},
                {"power", {json_of_line(name, hottest), json_of_line("mean GPU", mean)}},
                {"heat",
                 {json_of_line(name, warming(hottest, hot, energy.jobs[hot_job].celsius, bin_seconds)),
                  json_of_line("throttles at", Line(kBins, hot.gpu->throttles_at))}}};
  if (!telemetry_) return lines;
  lines["power"].push_back(
      json_of_line("recorded mean", recorded_line(telemetry_->watts, bin_seconds, true)));
  lines["heat"].push_back(
      json_of_line("recorded hottest", recorded_line(telemetry_->celsius, bin_seconds, false)));
  return lines;
}

}  // namespace echelon::sim
