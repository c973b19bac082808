#include "cluster/planning/plan_choice.h"

#include <algorithm>

#include "sim/search/evaluator.h"

namespace echelon::cluster {
namespace {

/// What a change must gain, so that plans do not flap; and what time slots must, since they rest on clocks.
constexpr double kWorthAChange = 0.003;
constexpr double kWorthSlots = 0.01;
/// For each candidate, at an effort of 1.
constexpr double kWorkOfTheCheck = 4e7;
constexpr double kMostSamples = 12;
/// The mean of a few samples may miss a floor by this much.
constexpr double kFloorAllowance = 0.01;

/// Traffic that the coordinator does not know of is in the last class, and must not be put behind for
/// nothing.
void move_to_the_last_classes(sim::Scheduling& scheduling, const sim::Model& model) {
  const int last = scheduling.classes.value() - 1;
  int latest = 0;
  for (std::size_t job = 0; job < model.jobs().size(); ++job) {
    for (TaskIndex task = 0; task < model.jobs()[job].steps.size(); ++task) {
      const sim::Step& step = model.jobs()[job].steps[task];
      if (step.is_transfer() && model.traffic().patterns[step.pattern].leaves_hosts)
        latest = std::max<int>(latest, scheduling.orders[job].services[task].traffic_class);
    }
  }
  for (JobOrder& order : scheduling.orders) {
    for (Service& service : order.services)
      service.traffic_class = std::min(service.traffic_class + last - latest, last);
  }
}

std::vector<sim::Sample> new_samples(const sim::Model& model, sim::Evaluator& evaluator, double effort) {
  sim::Trial trial = sim::Trial::of(model);
  trial.whole_iterations = true;
  std::uint64_t seed = 0;  // Downwards, as the search's and users' are not.
  const auto another = [&] { return trial.jittered(model, Hardware::kUsualJitter, --seed); };
  std::vector<sim::Sample> samples = evaluator.sample({another()});
  std::vector<sim::Trial> more(static_cast<std::size_t>(std::clamp(
                                   effort * kWorkOfTheCheck / samples[0].fair.work, 2.0, kMostSamples)) -
                               1);
  std::ranges::generate(more, another);
  std::ranges::move(evaluator.sample(std::move(more)), std::back_inserter(samples));
  return samples;
}

}  // namespace

Choice choose_a_plan(const sim::Model& model, const sim::SearchOptions& options) {
  std::vector<sim::Scheduling> candidates(2, {.classes = options.classes});
  for (std::size_t job = 0; job < model.jobs().size(); ++job) {
    candidates[0].orders.push_back(JobOrder::fair(model.jobs()[job].timeline, options.classes.value() - 1));
    candidates[1].orders.push_back(options.standing[job].order);
  }
  candidates[0] = options.constrained(candidates[0]);
  candidates.push_back(sim::search_plan(model, options));
  if (std::ranges::all_of(options.standing, &sim::Standing::is_free))
    move_to_the_last_classes(candidates.back(), model);

  sim::Evaluator evaluator(model, [](std::uint64_t) {});
  const std::vector<sim::Sample> samples = new_samples(model, evaluator, options.effort);
  const std::vector<sim::Gains> gains = evaluator.evaluate(
      candidates.size(), [&](std::size_t index) { return candidates[index]; }, samples);
  std::size_t best = 0;
  for (std::size_t index = 1; index < candidates.size(); ++index) {
    const double margin = candidates[index].orders[0].slots ? kWorthSlots : kWorthAChange;
    const double floor = options.floor - kFloorAllowance;
    if (gains[index].gain > gains[best].gain + margin &&
        gains[index].shortfall(floor) <= gains[0].shortfall(floor))
      best = index;
  }

  Choice choice{.gain = gains[best].gain};
  if (best == 0) return choice;
  choice.orders = std::move(candidates[best].orders);
  for (std::size_t job = 0; job < model.jobs().size(); ++job) {
    double speed = 0;
    for (const sim::Sample& sample : samples)
      speed += sample.fair.jobs[job].speed() * gains[0].job_gains[job] / samples.size();
    choice.unplanned_iterations.emplace_back(speed > 0 ? 1 / speed : samples[0].fair.end.count());
    choice.job_gains.push_back(gains[best].job_gains[job] / std::max(gains[0].job_gains[job], 1e-9));
  }
  return choice;
}

}  // namespace echelon::cluster
