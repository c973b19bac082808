#include "sim/advice/advice.h"

#include <fmt/core.h>

#include <array>

#include "base/in_parallel.h"
#include "sim/advice/remedies.h"
#include "sim/compare/findings.h"
#include "sim/compare/learned_order.h"

namespace echelon::sim {
namespace {

using Kind = Advice::Kind;

constexpr double kWorthSaying = 1.01;
constexpr int kUsualClasses = 4;
constexpr double kEffortOfAFurtherSearch = 0.3;

class Adviser {
 public:
  Adviser(const Comparison& comparison, const ComparisonOptions& options)
      : comparison_(comparison), options_(options), deployment_(*comparison.deployment) {}

  std::vector<Advice> advise() && {
    add_paths();
    std::future<std::vector<Advice>> remedies =
        beside(deployment_.model->threads_that_fit(), [this] { return try_remedies(); });
    if (options_.on_progress) options_.on_progress("trying what else would help", 0);
    add_plans();
    std::ranges::move(remedies.get(), std::back_inserter(advice_));
    std::ranges::stable_sort(advice_, std::greater(), &Advice::gain);
    std::vector<Advice> kept;
    for (const Advice& one : advice_) {
      if (one.gain >= kWorthSaying && !has_a_cheaper_equal(one) &&
          std::ranges::count(kept, one.kind, &Advice::kind) == 0)
        kept.push_back(one);
    }
    return kept;
  }

 private:
  /// More bandwidth hides most faults, and should not stand before the mending of the fault itself.
  bool has_a_cheaper_equal(const Advice& one) const {
    constexpr double kAlike = 1.02;
    return one.kind == Kind::bandwidth && std::ranges::any_of(advice_, [&](const Advice& other) {
             return other.kind != Kind::bandwidth && other.kind != Kind::paths &&
                    other.gain >= kWorthSaying && other.gain < kAlike * one.gain &&
                    one.gain < kAlike * other.gain;
           });
  }

  /// A mended rank computes for less time, so work counts as the jobs' iterations took it before.
  Outcome by_the_work_before(const Outcome& whole) const {
    Outcome outcome{whole.end};
    for (std::size_t job = 0; job < whole.jobs.size(); ++job) {
      outcome.jobs.push_back({.progress = whole.jobs[job].progress});
      outcome.compute_load +=
          whole.jobs[job].progress * deployment_.model->jobs()[job].compute / whole.end.count();
    }
    return outcome;
  }

  double gain_over_the_default(const Outcome& outcome) const {
    return before_.end > Seconds{0} ? gain_of(by_the_work_before(outcome), before_) : 1;
  }

  void add_paths() {
    if (!comparison_.paths_alone) return;
    // What the order adds is the same in every draw, near enough.
    const double order = std::max(gain_of(deployment_.outcome, comparison_.paths_alone->outcome), 1.0);
    advice_.push_back({Kind::paths, "load the plugin, whose paths avoid ECMP's hash collisions",
                       gain_over_draws(deployment_, comparison_.fair).mean / order});
  }

  /// Each step up must add to the one before it, or it would only repeat that one's gain.
  void add_plans() {
    const auto planned = std::ranges::find(comparison_.runs, Policy::echelon, &PolicyRun::policy);
    if (planned == comparison_.runs.end() || options_.steers) return;
    const int classes = *comparison_.classes;
    const double reach = deployment_.outcome.compute_load > 0
                             ? comparison_.ceiling / deployment_.outcome.compute_load
                             : kInfinity;
    const auto gain_of_a_search = [&](int own_classes) {
      SearchOptions search = options_.search;
      search.classes = own_classes;
      search.phases = false;
      search.effort *= kEffortOfAFurtherSearch;
      const Scheduling found = search_plan(*deployment_.model, search);
      return found.orders_nothing()
                 ? 1
                 : gain_over_the_default(simulate(*deployment_.model, found, comparison_.trial));
    };
    const double found = gain_over_the_default(planned->outcome);
    const double plan = std::max(planned->scheduling.has_slots() ? gain_of_a_search(classes) : found, 1.0);
    advice_.push_back({Kind::plan, "give the plugin a plan, from `echelon plan`", plan});
    if (planned->scheduling.has_slots() && found > kLeastRealGain * plan)
      advice_.push_back(
          {Kind::time_slots,
           "give the jobs time slots, with a plan from `echelon plan` and hosts' clocks in step", found});
    if (classes > 1 || reach < kWorthSaying * plan) return;
    if (const double gain = gain_of_a_search(kUsualClasses); gain > kLeastRealGain * plan)
      advice_.push_back(
          {Kind::switch_priorities,
           fmt::format("turn on {0} switch priorities, with a plan from `echelon plan --classes {0}`",
                       kUsualClasses),
           gain});
  }

  double gain_of_a_remedy(const Remedy& remedy) const {
    Scenario scenario = deployment_.model->scenario();
    remedy.apply(scenario);
    try {
      const Model model(scenario, {}, true, {options_.paths});
      const bool is_another_graph = remedy.kind == Kind::fsdp_communicator;
      return gain_over_the_default(simulate(
          model, is_another_graph ? learned_order(model, 1) : deployment_.scheduling, comparison_.trial));
    } catch (const InputError&) {
      return 1;  // The change is impossible, such as a placement on hosts that no link joins.
    }
  }

  std::vector<Advice> try_remedies() const {
    std::vector<Remedy> remedies;
    add_job_remedies(deployment_.model->scenario(), remedies);
    add_network_remedies(deployment_, remedies);
    std::vector<double> gains(remedies.size());
    in_parallel(remedies.size(), deployment_.model->threads_that_fit(),
                [&](std::size_t index) { gains[index] = gain_of_a_remedy(remedies[index]); });
    // Moving ranks also draws the hash again, and a lucky draw is no gain.
    std::vector<Advice> advice;
    double luck = 1;
    for (const Outcome& redrawn : deployment_.redrawn) luck = std::max(luck, gain_over_the_default(redrawn));
    for (std::size_t index = 0; index < remedies.size(); ++index) {
      const Kind kind = remedies[index].kind;
      if ((kind != Kind::placement && kind != Kind::rank_order) || gains[index] > kWorthSaying * luck)
        advice.push_back({kind, remedies[index].change, gains[index]});
    }
    return advice;
  }

  const Comparison& comparison_;
  const ComparisonOptions& options_;
  const PolicyRun& deployment_;
  const Outcome before_ = by_the_work_before(deployment_.outcome);
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> advise(const Comparison& comparison, const ComparisonOptions& options) {
  return Adviser(comparison, options).advise();
}

std::string name_of(Advice::Kind kind) {
  constexpr std::array kNames{
      "paths",      "plan",     "switch_priorities", "time_slots", "fsdp_communicator", "placement",
      "rank_order", "spraying", "bandwidth",         "slow_rank",  "slow_link"};
  return kNames.at(static_cast<std::size_t>(kind));
}

}  // namespace echelon::sim
