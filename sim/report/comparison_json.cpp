#include <cmath>

#include "sim/advice/advice.h"
#include "sim/compare/findings.h"
#include "sim/report/comparison_report.h"
#include "sim/report/completion_times.h"
#include "sim/report/congestion.h"
#include "sim/report/trace_report.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kRowsListed = 20;

Json times_of_job(const PolicyRun& run, std::size_t index) {
  const JobOutcome& outcome = run.outcome.jobs[index];
  const Seconds start = run.model->jobs()[index].job->start;
  return {{"arrival_s", start.count()},
          {"start_s", start <= run.outcome.end ? Json(start.count()) : Json()},
          {"finish_s", outcome.finished ? Json((start + outcome.in_iterations).count()) : Json()}};
}

Json completion_of(const PolicyRun& run) {
  Json jobs;
  for (std::size_t job = 0; job < run.outcome.jobs.size(); ++job) jobs.push_back(times_of_job(run, job));
  return completion_times_of(jobs);
}

Json json_of_job(const PolicyRun& run, std::size_t index, const Outcome& fair, std::size_t rows) {
  const JobModel& model = run.model->jobs()[index];
  const JobOutcome& outcome = run.outcome.jobs[index];
  const auto split = split_of(outcome);
  const auto part = [&](Seconds IterationSplit::*member) {
    return split ? Json(((*split).*member).count()) : Json();
  };
  const std::optional<double> parameters = model.job->parameters();
  Json flows = Json::array();
  for (const auto& [flow, mean, worst, slack] : latest_flows(run, index, rows)) {
    flows.push_back({{"name", flow->name},
                     {"transfers", flow->members.size()},
                     {"tardiness_s", mean.count()},
                     {"worst_tardiness_s", worst.count()},
                     {"slack_s", slack.count()}});
  }
  Json object = {{"name", model.job->name},
                 {"ranks", model.graph().rank_count()},
                 {"parameters", parameters ? Json(std::llround(std::min(*parameters, 9e18))) : Json()},
                 {"gpu_busy", outcome.gpu_busy},
                 {"gain", gain_of(outcome, fair.jobs[index])},
                 {"iterations", outcome.iterations},
                 {"iteration_s", part(&IterationSplit::whole)},
                 {"compute_s", part(&IterationSplit::compute)},
                 {"overlapped_s", part(&IterationSplit::overlapped)},
                 {"exposed_s", part(&IterationSplit::exposed)},
                 {"idle_s", part(&IterationSplit::idle)},
                 {"host_s", part(&IterationSplit::host)},
                 {"uncontended_iteration_s", model.uncontended().count()},
                 {"flows", std::move(flows)}};
  if (outcome.warm_up_iteration > Seconds{0})
    object["warm_up_iteration_s"] = outcome.warm_up_iteration.count();
  return object;
}

Json totals_of(const Outcome& outcome, const Outcome& fair) {
  return {{"end_s", outcome.end.count()},
          {"gpu_busy", outcome.gpu_busy},
          {"gain", gain_of(outcome, fair)},
          {"slowest_job", slowest_job(outcome, fair)}};
}

double mean_gpu_busy(const PolicyRun& run) {
  double sum = run.outcome.gpu_busy;
  for (const Outcome& redrawn : run.redrawn) sum += redrawn.gpu_busy;
  return sum / static_cast<double>(1 + run.redrawn.size());
}

Json json_of_run(const PolicyRun& run, const PolicyRun& fair, const ComparisonView& view) {
  const std::size_t rows = view.all_rows ? SIZE_MAX : kRowsListed;
  Json object = {{"policy", name_of(run.policy)}};
  object.update(totals_of(run.outcome, fair.outcome));
  if (run.ideal) object["ideal"] = totals_of(*run.ideal, fair.outcome);
  if (const GainOverDraws draws = gain_over_draws(run, fair); draws.count > 1)
    object["draws"] = {{"count", draws.count},
                       {"gpu_busy", mean_gpu_busy(run)},
                       {"gain", draws.mean},
                       {"least_gain", draws.least},
                       {"most_gain", draws.most}};
  if (!run.trials.empty()) {
    const TrialSummary trials = summarise_trials(run, fair);
    object["trials"] = {{"count", run.trials.size()},
                        {"gpu_busy", trials.gpu_busy},
                        {"fair_gpu_busy", trials.fair_gpu_busy},
                        {"gain", trials.gain},
                        {"least_gain", trials.least_gain},
                        {"slowest_job", trials.slowest_job}};
  }
  if (run.outcome.ranked_less_often) object["ranked_less_often"] = true;
  if (view.timing)
    object.update({{"planning_s", run.planning.count()}, {"simulating_s", run.simulating.count()}});
  object["completion"] = completion_of(run);
  for (std::size_t job = 0; job < run.outcome.jobs.size(); ++job)
    object["jobs"].emplace_back(json_of_job(run, job, fair.outcome, rows)).update(times_of_job(run, job));
  if (view.energy != nullptr) view.energy->add_to(run, object);
  if (view.trace != nullptr) object["intervals"] = json_of_intervals(*view.trace, run);
  if (run.model->is_in_packets()) object["congestion"] = json_of_congestion(run, rows);
  object["links"] = Json::array();
  for (const BusyLink& link : busiest_links(run, rows)) {
    object["links"].push_back({{"name", link.name},
                               {"alike", link.alike},
                               {"bits_per_s", link.rate.bits_per_second},
                               {"bytes", link.carried.count},
                               {"utilisation", link.utilisation}});
  }
  return object;
}

Json json_of_the_default(const Comparison& comparison) {
  const PolicyRun& run = *comparison.deployment;
  const GainOverDraws draws = gain_over_draws(run, comparison.fair);
  return {{"gain", draws.mean},
          {"least_gain", draws.least},
          {"most_gain", draws.most},
          {"draws", draws.count},
          {"gpu_busy", run.outcome.gpu_busy},
          {"slowest_job", slowest_job(run.outcome, comparison.fair.outcome)},
          {"order_gain",
           run.model->is_in_packets()
               ? Json()
               : Json(gain_of(run.outcome, comparison.paths_alone.value_or(comparison.fair).outcome))}};
}

}  // namespace

Json completions_in(const Comparison& comparison) {
  Json runs;
  for (const PolicyRun& run : comparison.runs)
    runs.push_back({{"policy", name_of(run.policy)}, {"completion", completion_of(run)}});
  return runs;
}

Json json_of(const Comparison& comparison, const ComparisonView& view) {
  Json object = {{"verdict", headline_of(comparison, view)},
                 {"enforce", comparison.classes ? "plugin" : "ideal"},
                 {"network", comparison.fair.model->is_in_packets() ? "packet" : "flow"},
                 {"classes", comparison.classes ? Json(*comparison.classes) : Json()},
                 {"ceiling", comparison.busy_ceiling()}};
  if (comparison.deployment) object["deployment"] = json_of_the_default(comparison);
  object["advice"] = Json::array();
  for (const auto& [kind, change, gain] : comparison.advice)
    object["advice"].push_back({{"change", change}, {"gain", gain}, {"kind", name_of(kind)}});
  if (view.trace != nullptr) {
    object["trace"] = json_of(*view.trace, comparison.fair.model->rank_count());
    if (view.trace->exposed) object["profile"] = json_of_profile(*view.trace, comparison.fair);
  }
  if (view.energy != nullptr && !view.energy->recorded().is_null())
    object["telemetry"] = view.energy->recorded();
  object["notes"] = comparison.fair.model->scenario().diagnostics.texts();
  for (const std::string& note : notes_on_overlap(comparison.fair)) object["notes"].push_back(note);
  for (const PolicyRun& run : comparison.runs)
    object["runs"].push_back(json_of_run(run, comparison.fair, view));
  return object;
}

}  // namespace echelon::sim
