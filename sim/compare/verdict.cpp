#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "sim/compare/findings.h"

namespace echelon::sim {
namespace {

constexpr double kLowCeiling = 1.01;
constexpr double kMuchHostTime = 0.2;

double ceiling_gain(const Comparison& comparison) {
  const double fair = comparison.fair.outcome.compute_load;
  return fair > 0 ? comparison.ceiling / fair : kInfinity;
}

bool is_contended(const PolicyRun& fair) {
  for (std::size_t job = 0; job < fair.outcome.jobs.size(); ++job) {
    const JobOutcome& outcome = fair.outcome.jobs[job];
    const Seconds taken =
        outcome.iterations > 0 ? outcome.in_iterations / outcome.iterations : outcome.running;
    if (taken > kLowCeiling * fair.model->jobs()[job].uncontended()) return true;
  }
  return false;
}

std::string why_nothing(const Comparison& comparison, const PolicyRun& run) {
  const PolicyRun& fair = comparison.fair;
  const std::vector<BusyLink> links = busiest_links(fair, 1);
  if (links.empty()) return "Nothing to gain: nothing crosses a link before the run ends.";
  if (!fair.outcome.transfers_met)
    return "Nothing to gain: no two transfers run at once, so there is nothing to order.";
  if (ceiling_gain(comparison) < kLowCeiling) {
    if (!is_contended(fair))
      return "Nothing to gain: iterations are already within 1% of their time with no contention.";
    if (links[0].utilisation < 0.5)
      return "Nothing to gain: transfers do meet, but no order shortens what sets the pace.";
    return fmt::format("Nothing to gain: link {} is busy {:.0f}% of the time, and no order adds bandwidth.",
                       printable(links[0].name), 100 * links[0].utilisation);
  }
  if (run.policy != Policy::echelon) return "None of these policies beats fair sharing.";
  if (run.ideal && gain_of(*run.ideal, fair.outcome) >= kLeastRealGain) {
    return fmt::format(
        "Nothing to gain with the plugin: the search found no better order that senders and {} can "
        "enforce. Ideal enforcement gives {:.3f}x.",
        counted(*comparison.classes, "traffic class"), gain_of(*run.ideal, fair.outcome));
  }
  return "Nothing to gain that the search could find: the orders that it tried lose what they win, or slow a "
         "job too much.";
}

std::string range_of(const GainOverDraws& gain) {
  if (gain.most <= kLeastRealGain * gain.least) return "";
  return fmt::format(", from {:.3f}x to {:.3f}x over {} draws of the ECMP hash", gain.least, gain.most,
                     gain.count);
}

/// The default deployment's gain, and then the change that would add most.
std::string verdict_on_the_default(const Comparison& comparison) {
  const GainOverDraws gain = gain_over_draws(*comparison.deployment, comparison.fair);
  const auto best = std::ranges::find_if(comparison.advice,
                                         [](const Advice& one) { return one.kind != Advice::Kind::paths; });
  const std::string next =
      best == comparison.advice.end()
          ? ""
          : fmt::format(" What would help most: {} ({:.3f}x).", best->change, best->gain);
  if (gain.mean >= kLeastRealGain)
    return fmt::format("With default settings, Echelon is {:.3f}x as fast as fair sharing{}.{}", gain.mean,
                       range_of(gain), next);
  if (gain.mean < 1 / kLeastRealGain)
    return fmt::format("With default settings, Echelon loses, at {:.3f}x{}.{}", gain.mean, range_of(gain),
                       next);
  const PolicyRun& run = leading_run(comparison);
  const bool only_bandwidth_helps = std::ranges::all_of(
      comparison.advice, [](const Advice& one) { return one.kind == Advice::Kind::bandwidth; });
  if (only_bandwidth_helps && gain_over_draws(run, comparison.fair).mean < kLeastRealGain)
    return why_nothing(comparison, run) + next;
  return "With default settings, Echelon leaves the speed as it is." + next;
}

/// The least of the jobs' mean gains. In one draw, a job may have been lucky under fair sharing.
double slowest_over_draws(const PolicyRun& run, const PolicyRun& fair) {
  double slowest = kInfinity;
  for (std::size_t job = 0; job < run.outcome.jobs.size(); ++job) {
    double sum = gain_of(run.outcome.jobs[job], fair.outcome.jobs[job]);
    for (std::size_t draw = 0; draw < run.redrawn.size(); ++draw)
      sum += gain_of(run.redrawn[draw].jobs[job], fair.redrawn[draw].jobs[job]);
    slowest = std::min(slowest, sum / static_cast<double>(1 + run.redrawn.size()));
  }
  return slowest;
}

/// What qualifies the headline.
std::string cautions_on(const Comparison& comparison, const PolicyRun& run) {
  const Outcome& fair = comparison.fair.outcome;
  std::string text;
  if (const double gain = gain_of(run.outcome, fair); gain < 1 / kLeastRealGain)
    text += fmt::format(" In this run {} loses, at {:.3f}x.", name_of(run.policy), gain);
  if (const double slowest = slowest_over_draws(run, comparison.fair); slowest < comparison.floor - 1e-6)
    text += fmt::format(" Under {} a job falls to {:.3f}x, below the floor.", name_of(run.policy), slowest);
  if (const auto split = split_of(fair.jobs[0]);
      fair.jobs.size() == 1 && split && split->host > kMuchHostTime * split->whole && fair.compute_load > 0)
    text += fmt::format(" The GPUs wait for their own hosts for {:.0f}% of the time.",
                        100 * split->host / split->whole);
  const auto lacks_an_order = [](const PolicyRun& one) { return one.scheduling.lacks_a_learned_order; };
  if (std::ranges::any_of(comparison.runs, lacks_an_order) ||
      (comparison.deployment && lacks_an_order(*comparison.deployment)))
    text += " A job is too large to simulate its learner, so what a learned order would add is left out.";
  if (!comparison.deployment && run.scheduling.has_slots())
    text += " Jobs keep time slots by the clock, so hosts need NTP or PTP.";
  for (std::size_t job = 0; job < fair.jobs.size(); ++job) {
    const JobOutcome& outcome = run.outcome.jobs[job];
    const std::optional<int> wanted = comparison.trial.jobs[job].iterations;
    if (outcome.iterations >= wanted.value_or(1)) continue;
    return text + fmt::format(" The horizon stops job {} after {}.", quote(run.model->jobs()[job].job->name),
                              counted(outcome.iterations, "whole iteration"));
  }
  return text;
}

}  // namespace

GainOverDraws gain_over_draws(const PolicyRun& run, const PolicyRun& fair) {
  std::vector<double> gains{gain_of(run.outcome, fair.outcome)};
  std::ranges::transform(run.redrawn, fair.redrawn, std::back_inserter(gains),
                         [](const Outcome& ours, const Outcome& theirs) { return gain_of(ours, theirs); });
  const auto [least, most] = std::ranges::minmax(gains);
  return {gains.size(), std::accumulate(gains.begin(), gains.end(), 0.0) / static_cast<double>(gains.size()),
          least, most};
}

const PolicyRun& leading_run(const Comparison& comparison) {
  const auto rank = [&](const PolicyRun& run) {
    const double gain = gain_over_draws(run, comparison.fair).mean;
    return std::tuple(gain >= kLeastRealGain, run.policy == Policy::echelon, gain);
  };
  return *std::max_element(comparison.runs.begin(), comparison.runs.end(),
                           [&](const PolicyRun& a, const PolicyRun& b) { return rank(a) < rank(b); });
}

std::string verdict_of(const Comparison& comparison) {
  const PolicyRun& run = leading_run(comparison);
  const GainOverDraws gain = gain_over_draws(run, comparison.fair);
  if (comparison.deployment) return verdict_on_the_default(comparison) + cautions_on(comparison, run);
  const double ceiling = ceiling_gain(comparison);
  const std::string range = range_of(gain);
  return (gain.mean >= kLeastRealGain
              ? fmt::format("{} is {:.3f}x as fast as fair sharing{}.", name_of(run.policy), gain.mean, range)
              : why_nothing(comparison, run)) +
         (ceiling < kInfinity ? fmt::format(" The ceiling is {:.3f}x{}.", ceiling,
                                            range.empty() ? "" : " in the first draw, which the tables show")
                              : "") +
         cautions_on(comparison, run);
}

}  // namespace echelon::sim
