#include "sim/report/stream_report.h"

#include <fmt/core.h>

#include "base/text.h"
#include "sim/report/completion_times.h"
#include "sim/report/page.h"
#include "sim/report/table.h"

namespace echelon::sim {
namespace {

Json seconds_or_null(std::optional<Seconds> time) { return time ? Json(time->count()) : Json(); }

double running_time(const StreamedJob& job, const StreamRun& run) {
  return job.start ? (job.finish.value_or(run.end) - *job.start).count() : 0;
}

/// The share of the time for which GPUs compute while a job holds them. Those that nobody wants say nothing
/// of a policy.
double busy_share(const Scenario& scenario, const StreamRun& run) {
  double compute = 0;
  double held = 0;
  for (std::size_t job = 0; job < run.jobs.size(); ++job) {
    compute += run.jobs[job].compute;
    held += scenario.stream[job].ranks * running_time(run.jobs[job], run);
  }
  return held > 0 ? compute / held : 0;
}

Json json_of_a_run(const Scenario& scenario, const StreamRun& run, const StreamRun& fair) {
  Json jobs = Json::array();
  double held = 0;  // These two are the GPU-seconds that the same iterations take.
  double held_under_fair = 0;
  for (std::size_t index = 0; index < run.jobs.size(); ++index) {
    const QueuedJob& queued = scenario.stream[index];
    const StreamedJob& job = run.jobs[index];
    const StreamedJob& theirs = fair.jobs[index];
    const double iteration = running_time(job, run) / job.progress;
    const double under_fair = running_time(theirs, fair) / theirs.progress;
    const bool is_comparable = iteration > 0 && under_fair > 0;
    if (is_comparable) {
      held += queued.ranks * theirs.progress * iteration;
      held_under_fair += queued.ranks * theirs.progress * under_fair;
    }
    jobs.push_back({{"name", queued.name},
                    {"ranks", queued.ranks},
                    {"arrival_s", queued.arrival.count()},
                    {"start_s", seconds_or_null(job.start)},
                    {"finish_s", seconds_or_null(job.finish)},
                    {"iterations", static_cast<std::int64_t>(std::min(job.progress, 9e18))},
                    {"iteration_s", job.progress > 0 ? Json(iteration) : Json()},
                    {"gain", is_comparable ? Json(under_fair / iteration) : Json()}});
  }
  return {{"policy", name_of(run.policy)},           {"end_s", run.end.count()},
          {"gpu_busy", busy_share(scenario, run)},   {"gain", held > 0 ? held_under_fair / held : 1},
          {"completion", completion_times_of(jobs)}, {"jobs", std::move(jobs)}};
}

std::string verdict_on(const Json& run, const Json& fair) {
  const auto mean_of = [](const Json& one) {
    return to_string(Seconds{one["completion"]["mean_s"].get<double>()});
  };
  const bool is_fair = run["policy"] == "fair";
  std::string text =
      fmt::format("{} {} of {} finish",
                  is_fair                      ? "Under fair sharing,"
                  : run["policy"] == "learned" ? "With Echelon's default settings,"
                                               : "Under " + run["policy"].get<std::string>() + ",",
                  run["completion"].is_null() ? "none" : run["completion"]["jobs"].dump(),
                  counted(run["jobs"].size(), "job"));
  if (!run["completion"].is_null()) text += ", in " + mean_of(run) + " on average";
  if (is_fair) return text + ".";
  if (!fair["completion"].is_null()) text += ". Under fair sharing they take " + mean_of(fair);
  return text +
         fmt::format(". Without the wait for GPUs, they run {:.3f}x as fast.", run["gain"].get<double>());
}

std::string time_or_dash(const Json& seconds) {
  return seconds.is_null() ? "-" : to_string(Seconds{seconds.get<double>()});
}

}  // namespace

Json json_of(const Scenario& scenario, const std::vector<StreamRun>& runs, const ComparisonOptions& options) {
  Json listed = Json::array();
  for (const Policy policy : options.policies)
    listed.push_back(json_of_a_run(scenario, *std::ranges::find(runs, policy, &StreamRun::policy), runs[0]));
  const std::optional<int> classes = options.search.classes;
  return {{"verdict", verdict_on(listed.back(), json_of_a_run(scenario, runs[0], runs[0]))},
          {"setting", fmt::format("A stream of {} on {}.", counted(scenario.stream.size(), "job"),
                                  counted(scenario.topology.gpu_count(), "GPU"))},
          {"enforce", classes ? "plugin" : "ideal"},
          {"classes", classes ? Json(*classes) : Json()},
          {"notes", scenario.diagnostics.texts()},
          {"advice", Json::array()},
          {"runs", std::move(listed)}};
}

std::string describe_stream(const Json& report, bool all_rows) {
  constexpr std::size_t kJobsListed = 10;
  Table policies({{"policy", kLeft}, {"GPU busy"}, {"gain"}, {"end"}});
  for (const Json& run : report["runs"])
    policies.add({run["policy"], percent(run["gpu_busy"]), fmt::format("{:.3f}x", run["gain"].get<double>()),
                  time_or_dash(run["end_s"])});
  const Json& last = report["runs"].back();
  const std::size_t rows = all_rows ? last["jobs"].size() : std::min(kJobsListed, last["jobs"].size());
  Table jobs({{"job", kLeft}, {"ranks"}, {"arrival"}, {"start"}, {"finish"}, {"iteration"}});
  for (std::size_t row = 0; row < rows; ++row) {
    const Json& job = last["jobs"][row];
    jobs.add({job["name"], job["ranks"].dump(), time_or_dash(job["arrival_s"]), time_or_dash(job["start_s"]),
              time_or_dash(job["finish_s"]), time_or_dash(job["iteration_s"])});
  }
  return fmt::format("{}\n\n{}\n{}{}\n{} under {}:\n{}", report["verdict"].get<std::string>(),
                     report["setting"].get<std::string>(), policies.render(),
                     describe_completion_times(report["runs"]),
                     rows < last["jobs"].size() ? "The first jobs (--all lists the rest)" : "The jobs",
                     last["policy"].get<std::string>(), jobs.render());
}

std::string stream_as_html(const Json& report, const std::string& title) {
  return page_of({{"version", 1},
                  {"title", title},
                  {"verdict", report["verdict"]},
                  {"setting", report["setting"]},
                  {"summary", report},
                  {"notes", report["notes"]},
                  {"panels", Json::array()}});
}

}  // namespace echelon::sim
