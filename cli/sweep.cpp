#include "cli/sweep.h"

#include <fmt/core.h>

#include <set>
#include <utility>

#include "base/text.h"
#include "cli/prediction.h"
#include "power/report/power_report.h"
#include "sim/report/sweep_report.h"

namespace echelon::cli {
namespace {

constexpr std::size_t kMostPoints = 512;
const std::vector<std::string> kLayoutKeys = {"tp", "pp", "ep", "micro", "fsdp"};

struct Point {
  std::vector<Setting> asked;
  ScenarioOptions changes;

  std::string text() const {
    std::vector<std::string> parts;
    parts.reserve(asked.size());
    for (const auto& [key, value] : asked) parts.push_back(fmt::format("{}={}", key, value));
    return join(parts, " ");
  }
};

void set_degree(Layout& layout, const std::string& key, const std::string& text) {
  const std::array members = {&Layout::shards, &Layout::stages, &Layout::expert_shards, &Layout::micro_batch};
  if (key == "fsdp") {
    layout.fully_sharded = text == "1" || text == "on";
    if (!*layout.fully_sharded && text != "0" && text != "off")
      throw InputError({"--sweep"}, "fsdp is on or off, and not " + quote(text));
    return;
  }
  const std::int64_t value = parse_integer(text).value_or(0);
  if (value < 1 || value > kMostRanks)
    throw InputError({"--sweep"},
                     fmt::format("{} is from 1 to {}, and not {}", key, kMostRanks, quote(text)));
  layout.*members.at(std::ranges::find(kLayoutKeys, key) - kLayoutKeys.begin()) = static_cast<int>(value);
}

std::vector<Point> points_in(const std::vector<std::string>& lists, const ScenarioOptions& allowed) {
  std::vector<Point> points{{{}, allowed}};
  std::set<std::string> keys;
  for (const std::string& list : lists) {
    const std::vector<std::string> sides = split(list, '=');
    const std::vector<std::string> values =
        sides.size() == 2 ? split(sides[1], ',') : std::vector<std::string>();
    if (values.empty()) throw InputError({"--sweep"}, quote(list) + " is not like tp=2,4,8");
    const std::string key = lowercase(sides[0]);
    if (!keys.insert(key).second) throw InputError({"--sweep"}, quote(key) + " is given twice");
    if (points.size() * values.size() > kMostPoints)
      throw InputError({"--sweep"}, fmt::format("that is above the limit of {} layouts", kMostPoints));
    for (const Point& earlier : std::exchange(points, {})) {
      for (const std::string& value : values) {
        Point& added = points.emplace_back(earlier);
        added.asked.push_back({key, value});
        std::ranges::count(kLayoutKeys, key) > 0 ? set_degree(added.changes.layout, key, lowercase(value))
                                                 : added.changes.settings.push_back({key, value});
      }
    }
  }
  return points;
}

void check_can_be_swept(const Scenario& scenario, const std::string& file) {
  if (scenario.jobs.size() != 1 || !scenario.jobs[0].description ||
      !scenario.jobs[0].description->wants_an_estimate) {
    throw InputError({file},
                     "--sweep needs one job, with a 'model' and with neither 'compute.forward' nor "
                     "'compute.tflops', so that its times follow its layout");
  }
}

std::string sweep_layouts(const std::vector<Point>& points, SimOptions options) {
  options.policies = {options.policies.empty() ? "echelon" : name_of(policies_in(options.policies).back())};
  std::vector<sim::SweptLayout> layouts;
  for (const Point& point : points) {
    try {
      const Prediction prediction(read_scenario(options.scenario, point.changes), options);
      if (prediction.comparison() == nullptr)
        throw InputError("the run is too long; give the job fewer 'iterations'");
      const Workload& workload = prediction.workload();
      const Description& job = *workload.scenario.jobs[0].description;
      const sim::Outcome& outcome = prediction.comparison()->runs[0].outcome;
      layouts.push_back({point.text(), "", job.training, job.micro_batch,
                         Seconds{1 / std::max(outcome.jobs[0].speed(), 1e-12)},
                         sim::energy_of(workload.scenario, workload.power, outcome).jobs[0],
                         workload.power[0].memory, workload.power[0].fits()});
    } catch (const InputError& error) {
      layouts.push_back({point.text(), error.what()});
    }
  }
  return options.json ? sim::sweep_as_json(layouts) : sim::describe_sweep(layouts);
}

std::string sweep_keys(const std::vector<Point>& points, const SimOptions& options) {
  sim::Json report = {{"points", sim::Json::array()}, {"impossible", sim::Json::array()}};
  for (const Point& point : points) {
    sim::Json found;
    for (const auto& [key, value] : point.asked) found["values"][key] = value;
    try {
      found.update(Prediction(read_scenario(options.scenario, point.changes), options).json());
      report["points"].push_back(std::move(found));
    } catch (const InputError& error) {
      report["impossible"].push_back({{"layout", point.text()}, {"reason", error.what()}});
    }
  }
  // A key that is misspelt fails everywhere.
  if (report["points"].empty())
    throw InputError({"--sweep"}, printable(points[0].text()) + ": " +
                                      report["impossible"][0]["reason"].get<std::string>());
  return options.json ? sim::to_line(report) : sim::describe_points(report);
}

}  // namespace

std::string sweep(SimOptions options, const ScenarioOptions& allowed) {
  const std::vector<Point> points = points_in(options.sweeps, allowed);
  options.no_advice = true;
  if (is_trace(options.scenario.file))
    throw InputError({options.scenario.file}, "is a trace; for --sweep, name it in a scenario's job");
  const Point& first = points[0];
  if (first.asked.size() > first.changes.settings.size())
    check_can_be_swept(read_workload(options.scenario, allowed).scenario, options.scenario.file);
  return first.changes.settings.empty() ? sweep_layouts(points, options) : sweep_keys(points, options);
}

}  // namespace echelon::cli
