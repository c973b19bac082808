#include "sim/compare/comparison.h"

#include <algorithm>
#include <utility>

#include "base/in_parallel.h"
#include "sim/compare/learned_order.h"
#include "sim/search/ceiling.h"
#include "sim/search/fixed_rules.h"

namespace echelon::sim {
namespace {

constexpr std::size_t kFurtherDraws = 4;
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
    if (is_hashed() && options.search.classes && options.paths != 1) spread_ = route(false, {options.paths});
  }

  Comparison compare() const {
    Comparison comparison{options_.search.classes, options_.search.floor, trial_, run(Policy::fair)};
    comparison.ceiling = ceiling_of(*model_, trial_, comparison.fair.outcome, options_.search.floor);
    if (spread_)
      comparison.ceiling =
          std::max(comparison.ceiling,
                   ceiling_of(*spread_, trial_, simulate(*spread_, {}, trial_), options_.search.floor));
    for (const Policy policy : options_.policies)
      comparison.runs.push_back(policy == Policy::fair ? comparison.fair : run(policy));
    return comparison;
  }

 private:
  bool is_hashed() const { return model_->scenario().topology.rules.routing == Routing::ecmp; }

  std::shared_ptr<const Model> route(bool steers, PathOptions paths) const {
    return std::make_shared<Model>(model_->scenario(), steers ? by_intensity(*model_) : std::vector<int>(),
                                   true, paths);
  }

  std::function<void(double)> progress_of(const std::string& stage) const {
    if (!options_.on_progress) return {};
    return [this, stage](double share) { options_.on_progress(stage, share); };
  }

  Scheduling search(const Model& model, std::optional<int> classes) const {
    SearchOptions search = options_.search;
    if (classes != search.classes) search.effort *= kEffortOfTheAside;
    search.classes = classes;
    search.on_progress = progress_of(classes ? "planning for the plugin" : "planning for ideal enforcement");
    return search_plan(model, search);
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
      if (policy == Policy::learned) return learned_order(*run.model, classes.value_or(1));
      return policy == Policy::echelon ? search(*run.model, classes)
                                       : fixed_rule(policy, *run.model, classes);
    });
    Trial shown = trial_;
    shown.on_progress = progress_of("simulating " + name_of(policy));
    shown.detailed = true;
    shown.draws = options_.draws;
    run.outcome = timed(run.simulating, [&] { return simulate(*run.model, run.scheduling, shown); });
    if (policy == Policy::echelon && classes) {
      shown.detailed = false;
      shown.measures_overlap = true;
      run.ideal = simulate(*run.model, search(*run.model, std::nullopt), shown);
    }

    run.redrawn.resize(is_hashed() ? kFurtherDraws : 0);
    in_parallel(run.redrawn.size(), model_->threads_that_fit(), [&](std::size_t number) {
      const PathOptions paths{spreads ? options_.paths : 1, (1 + number) << 16};
      run.redrawn[number] = simulate(*route(steers, paths), run.scheduling, trial_);
    });

    Hardware hardware = trial_.hardware;
    if (hardware.jitter == 0) hardware.jitter = Hardware::kUsualJitter;
    const auto progress = progress_of("trials of " + name_of(policy));
    const auto main_thread = std::this_thread::get_id();
    run.trials.resize(options_.trials);
    in_parallel(run.trials.size(), model_->threads_that_fit(), [&](std::size_t number) {
      if (progress && std::this_thread::get_id() == main_thread) progress(1.0 * number / options_.trials);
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
};

}  // namespace

Comparison compare_policies(const Scenario& scenario, const ComparisonOptions& options) {
  return Comparer(scenario, options).compare();
}

}  // namespace echelon::sim
