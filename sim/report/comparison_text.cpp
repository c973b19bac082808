#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sim/compare/findings.h"
#include "sim/report/comparison_report.h"
#include "sim/report/completion_times.h"
#include "sim/report/congestion.h"
#include "sim/report/table.h"
#include "sim/report/trace_report.h"

namespace echelon::sim {
namespace {

std::string times(double gain) { return fmt::format("{:.3f}x", gain); }

/// So that a reader can tell whether a model is the one that was meant.
std::string models_of(const Comparison& comparison) {
  constexpr std::size_t kMostListed = 8;
  std::vector<std::string> parts;
  for (const Job& job : comparison.fair.model->scenario().jobs) {
    const std::optional<double> count = job.parameters();
    if (!count || parts.size() == kMostListed) continue;
    parts.push_back(*count < 1e9 ? fmt::format("{:.4g} million in {}", *count / 1e6, printable(job.name))
                                 : fmt::format("{:.4g} billion in {}", *count / 1e9, printable(job.name)));
  }
  return parts.empty() ? "" : "Parameters: " + join(parts) + ".\n";
}

std::string advice_table(const Comparison& comparison) {
  Table table({{"gain"}, {"change", kLeft}});
  for (const Advice& one : comparison.advice) table.add({times(one.gain), one.change});
  return comparison.advice.empty()
             ? ""
             : "What would help, with the plugin loaded, and what each change adds on its own:\n" +
                   table.render() + "\n";
}

std::string policy_table(const Comparison& comparison, const ComparisonView& view) {
  const Outcome& fair = comparison.fair.outcome;
  const bool tried = !comparison.fair.trials.empty();
  std::vector<Table::Column> columns = {{"policy", kLeft}, {"GPU busy"}, {"gain"}, {"slowest job"}, {"end"}};
  if (tried) columns.insert(columns.end(), {{"gain in trials"}, {"worst trial"}, {"slowest job in trials"}});
  if (view.timing) columns.insert(columns.end(), {{"planned in"}, {"simulated in"}});
  Table table(columns);
  const auto cells_of = [&](const std::string& name, const Outcome& outcome) -> std::vector<std::string> {
    return {name, percent(outcome.gpu_busy), times(gain_of(outcome, fair)), times(slowest_job(outcome, fair)),
            to_string(outcome.end)};
  };
  std::string notes;
  for (const PolicyRun& run : comparison.runs) {
    const bool comes_after_the_default =
        run.policy == Policy::echelon && comparison.deployment &&
        std::ranges::count(comparison.runs, Policy::learned, &PolicyRun::policy) == 0;
    if (comes_after_the_default) table.add(cells_of("default settings", comparison.deployment->outcome));
    std::vector<std::string> cells = cells_of(name_of(run.policy), run.outcome);
    if (tried) {
      const TrialSummary trials = summarise_trials(run, comparison.fair);
      cells.insert(cells.end(), {times(trials.gain), times(trials.least_gain), times(trials.slowest_job)});
    }
    if (view.timing) cells.insert(cells.end(), {to_string(run.planning), to_string(run.simulating)});
    table.add(cells);
    if (run.ideal) table.add(cells_of("  if ideally enforced", *run.ideal));
    if (run.outcome.ranked_less_often)
      notes += fmt::format("  Under {}, too many coflows ran at once to reorder them at every event.\n",
                           name_of(run.policy));
  }
  if (fair.compute_load > 0)
    table.add({"ceiling", percent(comparison.busy_ceiling()), times(comparison.ceiling / fair.compute_load)});
  if (const GainOverDraws draws = gain_over_draws(comparison.runs.back(), comparison.fair);
      comparison.deployment && draws.most > kLeastRealGain * draws.least)
    notes += "  The tables show the first draw of the hash.\n";
  return table.render() + notes;
}

std::string job_table(const Comparison& comparison) {
  Table table({{"job", kLeft},
               {"policy", kLeft},
               {"iteration"},
               {"compute"},
               {"overlapped"},
               {"exposed"},
               {"idle"},
               {"GPU busy"},
               {"gain"}});
  for (std::size_t job = 0; job < comparison.trial.jobs.size(); ++job) {
    for (const PolicyRun& run : comparison.runs) {
      const JobOutcome& outcome = run.outcome.jobs[job];
      std::vector<std::string> cells = {run.model->jobs()[job].job->name, name_of(run.policy), "none ended"};
      if (const auto split = split_of(outcome)) {
        cells.pop_back();
        for (const Seconds part :
             {split->whole, split->compute, split->overlapped, split->exposed, split->idle})
          cells.push_back(to_string(part));
      }
      cells.resize(7);
      cells.insert(cells.end(),
                   {percent(outcome.gpu_busy), times(gain_of(outcome, comparison.fair.outcome.jobs[job]))});
      table.add(cells);
    }
  }
  return "An iteration, for the mean rank. Exposed: only its transfers run. Idle: it waits for other ranks "
         "or its host.\n" +
         table.render();
}

std::string link_table(const PolicyRun& run, std::size_t most) {
  Table table({{"link", kLeft}, {"rate"}, {"carried"}, {"busy"}});
  const std::vector<BusyLink> links = busiest_links(run, most);
  for (const BusyLink& link : links) {
    table.add({link.name + (link.alike > 0 ? fmt::format(" (and {} with the same flows)", link.alike) : ""),
               to_string(link.rate), to_string(link.carried), percent(link.utilisation)});
  }
  return links.empty() ? ""
                       : fmt::format("\nThe busiest links under {}:\n", name_of(run.policy)) + table.render();
}

std::string flow_table(const PolicyRun& run, std::size_t most) {
  Table table(
      {{"job", kLeft}, {"EchelonFlow", kLeft}, {"transfers"}, {"mean tardiness"}, {"worst"}, {"slack"}});
  bool any = false;
  for (std::size_t job = 0; job < run.outcome.jobs.size(); ++job) {
    for (const auto& [flow, mean, worst, slack] : latest_flows(run, job, most)) {
      table.add({run.model->jobs()[job].job->name, flow->name, std::to_string(flow->members.size()),
                 to_string(mean), to_string(worst), to_string(slack)});
      any = true;
    }
  }
  return any ? fmt::format("\nThe EchelonFlows furthest past their slack under {}:\n", name_of(run.policy)) +
                   table.render()
             : "";
}

}  // namespace

std::string setting_of(const Comparison& comparison) {
  const Model& model = *comparison.fair.model;
  const Hardware& hardware = comparison.trial.hardware;
  std::vector<std::string> parts = {
      counted(model.jobs().size(), "job") + " on " + counted(model.gpu_count(), "GPU"),
      comparison.classes ? "enforced by the plugin with " + counted(*comparison.classes, "traffic class")
                         : "ideal enforcement"};
  if (model.is_in_packets())
    parts.push_back("in packets, after a warm-up of " + counted(comparison.trial.warm_up, "iteration"));
  if (hardware.jitter > 0)
    parts.push_back(fmt::format("{} jitter (seed {})", percent(hardware.jitter), hardware.seed));
  if (hardware.window) parts.push_back("late receives with a window of " + to_string(*hardware.window));
  if (hardware.overlap_slowdown > 0)
    parts.push_back("overlap slows compute by " + percent(hardware.overlap_slowdown));
  return join(parts, "; ") + ".";
}

std::string describe_comparison(const Comparison& comparison, const ComparisonView& view) {
  const PolicyRun& last = comparison.runs.back();
  const std::size_t flows_a_job = std::max<std::size_t>(1, 6 / comparison.trial.jobs.size());
  const TraceSummary* trace = view.trace;
  return headline_of(comparison, view) + "\n\n" + advice_table(comparison) +
         (trace != nullptr ? describe_trace(*trace, last.model->rank_count()) + "\n" : "") +
         setting_of(comparison) + "\n" + models_of(comparison) + policy_table(comparison, view) + "\n" +
         job_table(comparison) +
         (last.outcome.jobs.size() > 1 ? describe_completion_times(completions_in(comparison)) : "") +
         (trace != nullptr && trace->exposed ? describe_profile(*trace, comparison.fair) : "") +
         (trace != nullptr ? describe_intervals(*trace, comparison, view.all_rows) : "") +
         (view.energy != nullptr ? view.energy->describe(comparison) : "") +
         link_table(last, view.all_rows ? SIZE_MAX : 5) +
         describe_congestion(comparison, view.all_rows ? SIZE_MAX : 3) +
         flow_table(last, view.all_rows ? SIZE_MAX : flows_a_job);
}

}  // namespace echelon::sim
