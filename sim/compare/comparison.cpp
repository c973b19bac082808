#include "sim/compare/comparison.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/in_parallel.h"
#include "scheduler/learn/schedule.h"
#include "sim/compare/learned_order.h"
#include "sim/search/ceiling.h"
#include "sim/search/fixed_rules.h"

namespace echelon::sim {
namespace {

/// The learner's first trial and its repeat are over by then.
constexpr int kUsualWarmUp = 2 * kFirstOutcome + 2;
constexpr std::size_t kFurtherDraws = 4;
constexpr std::size_t kLargeModel = 400'000;
constexpr double kEffortOfTheAside = 0.4;  // The ideal figure that stands beside the plugin's.

template <typename Action>
auto timed(Seconds& total, Action action) {
  const auto began = std::chrono::steady_clock::now();
  auto result = action();
  total += std::chrono::steady_clock::now() - began;
  return result;
}

class Comparer {
 public:
  Comparer(const Scenario& scenario, const ComparisonOptions& options)
      : options_(options), model_(std::make_shared<Model>(scenario)), trial_(Trial::of(*model_)) {
    if (model_->traffic().is_hashed && options.search.classes && options.paths != 1)
      spread_ = route(false, {options.paths});
    const bool has_the_plugin =
        std::ranges::any_of(options.policies, [](Policy policy) { return policy != Policy::fair; });
    if (options.in_packets) trial_.warm_up = options.warm_up.value_or(has_the_plugin ? kUsualWarmUp : 0);
  }

  Comparison compare() const {
    // The learner runs on one thread, so it goes beside the rest.
    const bool asks_for_the_default = std::ranges::count(options_.policies, Policy::learned) > 0;
    std::future<PolicyRun> deployment;
    if (options_.predicts_the_default && !asks_for_the_default)
      deployment = beside(model_->threads_that_fit(), [this] { return run(Policy::learned); });
    Comparison comparison{options_.search.classes, options_.search.floor, trial_, run(Policy::fair)};
    comparison.ceiling = ceiling_of(*model_, trial_, comparison.fair.outcome, options_.search.floor);
    if (spread_) {
      const Outcome outcome = simulate(*spread_, {}, trial_);
      if (!options_.in_packets) comparison.paths_alone = {.model = spread_, .outcome = outcome};
      comparison.ceiling =
          std::max(comparison.ceiling, ceiling_of(*spread_, trial_, outcome, options_.search.floor));
    }
    for (const Policy policy : options_.policies)
      comparison.runs.push_back(policy == Policy::fair ? comparison.fair : run(policy));
    if (options_.predicts_the_default)
      comparison.deployment = asks_for_the_default
                                  ? *std::ranges::find(comparison.runs, Policy::learned, &PolicyRun::policy)
                                  : deployment.get();
    if (is_hashed() && !options_.in_packets) redraw(comparison);
    return comparison;
  }

 private:
  bool is_hashed() const { return model_->scenario().topology.rules.routing == Routing::ecmp; }

  std::shared_ptr<const Model> route(bool steers, PathOptions paths) const {
    return std::make_shared<Model>(model_->scenario(), steers ? by_intensity(*model_) : std::vector<int>(),
                                   true, paths);
  }

  /// Runs with one model share its redrawn ones, and their outcomes too if they are scheduled alike.
  void redraw(Comparison& comparison) const {
    std::vector<PolicyRun*> runs{&comparison.fair};
    for (PolicyRun& run : comparison.runs) runs.push_back(&run);
    if (comparison.deployment) runs.push_back(&*comparison.deployment);
    const std::size_t draws = model_->size() > kLargeModel ? kFurtherDraws / 2 : kFurtherDraws;
    for (PolicyRun* run : runs) run->redrawn.assign(draws, run->outcome);
    if (!model_->traffic().is_hashed) return;
    const auto progress = progress_of("drawing the hash again");
    in_parallel(draws, model_->threads_that_fit(), [&](std::size_t number) {
      if (progress) progress(1.0 * number / draws);
      std::map<const Model*, std::shared_ptr<const Model>> models;
      for (PolicyRun* run : runs) {
        const PolicyRun* same = *std::ranges::find_if(runs, [&](const PolicyRun* other) {
          return other->model == run->model &&
                 (other->policy == run->policy ||
                  (other->scheduling.orders_nothing() && run->scheduling.orders_nothing()));
        });
        auto& model = models[run->model.get()];
        if (!model)
          model = route(run->model != model_ && run->model != spread_,
                        {run->model == spread_ ? options_.paths : 1, (1 + number) << 16});
        run->redrawn[number] =
            same != run ? same->redrawn[number] : simulate(*model, run->scheduling, trial_);
      }
    });
  }

  std::function<void(double)> progress_of(const std::string& stage) const {
    if (!options_.on_progress) return {};
    return [this, stage](double share) {
      if (std::this_thread::get_id() == main_thread_) options_.on_progress(stage, share);
    };
  }

  Scheduling schedule(Policy policy, const Model& model, std::optional<int> classes) const {
    SearchOptions search = options_.search;
    if (classes != search.classes) search.effort *= kEffortOfTheAside;
    search.classes = classes;
    search.on_progress = progress_of(classes ? "planning for the plugin" : "planning for ideal enforcement");
    return scheduling_of(policy, model, search);
  }

  PolicyRun run(Policy policy) const {
    const std::optional<int> classes = options_.search.classes;
    PolicyRun run{policy, model_};
    // The plugin cannot pin a connection to a path, so Crux does only in the fluid model.
    const bool steers =
        is_hashed() && (policy == Policy::crux ? !classes : policy == Policy::echelon && options_.steers);
    const bool spreads = spread_ && policy != Policy::fair && !steers;
    if (spreads) run.model = spread_;
    run.scheduling = timed(run.planning, [&] {
      if (steers) run.model = route(true, {});
      if (policy == Policy::learned && options_.in_packets)
        return Scheduling{.classes = classes, .learns = true};
      return schedule(policy, *run.model, classes);
    });
    if (options_.in_packets)
      run.model = route(steers, {policy == Policy::fair || steers ? 1 : options_.paths, 0, true});
    Trial shown = trial_;
    shown.on_progress = progress_of("simulating " + name_of(policy));
    shown.detailed = true;
    shown.draws = options_.draws;
    run.outcome = timed(run.simulating, [&] { return simulate(*run.model, run.scheduling, shown); });
    if (policy == Policy::echelon && classes && !options_.in_packets) {
      shown.detailed = false;
      shown.measures_overlap = true;
      const Scheduling ideal = schedule(policy, *run.model, std::nullopt);
      run.ideal = ideal.orders_nothing() && run.scheduling.orders_nothing()
                      ? run.outcome
                      : simulate(*run.model, ideal, shown);
    }

    Hardware hardware = trial_.hardware;
    if (hardware.jitter == 0) hardware.jitter = Hardware::kUsualJitter;
    const auto progress = progress_of("trials of " + name_of(policy));
    run.trials.resize(options_.trials);
    in_parallel(run.trials.size(), model_->threads_that_fit(), [&](std::size_t number) {
      if (progress) progress(1.0 * number / options_.trials);
      Trial trial = trial_.jittered(*model_, hardware.jitter, hardware.seed + 1 + number);
      trial.measures_overlap = true;
      run.trials[number] = simulate(*run.model, run.scheduling, trial);
    });
    return run;
  }

  const ComparisonOptions& options_;
  std::shared_ptr<const Model> model_;
  std::shared_ptr<const Model> spread_;  // With the plugin's paths, where it would open any.
  Trial trial_;
  std::thread::id main_thread_ = std::this_thread::get_id();
};

}  // namespace

Scheduling scheduling_of(Policy policy, const Model& model, const SearchOptions& options) {
  if (policy == Policy::learned) return learned_order(model, options.classes.value_or(1));
  return policy == Policy::echelon ? search_plan(model, options) : fixed_rule(policy, model, options.classes);
}

Comparison compare_policies(const Scenario& scenario, const ComparisonOptions& options) {
  return Comparer(scenario, options).compare();
}

}  // namespace echelon::sim
