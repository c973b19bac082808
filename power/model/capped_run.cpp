#include "power/model/capped_run.h"

#include <fmt/core.h>

#include <cmath>

#include "base/bisection.h"
#include "power/model/power_controller.h"
#include "sim/search/random_source.h"

namespace echelon::sim {
namespace {

class CappedCluster {
 public:
  CappedCluster(const std::vector<Slot>& slots, const Capping& capping, Capping::Rule rule)
      : capping_(capping), is_controlled_(rule == Capping::Rule::controller), random_(capping.seed) {
    states_.reserve(slots.size());
    for (const Slot& slot : slots) states_.push_back({&slot});
  }

  CappedRun run() {
    while (
        std::ranges::any_of(states_, [](const State& state) { return state.job < state.slot->queue.size(); }))
      step();
    run_.mean_stretch /= static_cast<double>(run_.jobs);
    run_.tracking_error /= static_cast<double>(std::max<std::size_t>(run_.binding_steps, 1));
    return run_;
  }

 private:
  struct State {
    const Slot* slot;
    std::size_t job = 0;
    double done = 0;
    double age = 0;
    double pace = 1;  // A job starts at the one that its GPUs were left at.

    const Tenant& tenant() const { return slot->queue[job]; }
  };

  const Response& response_of(const State& state) const {
    return is_controlled_ ? *state.tenant().response : *state.tenant().without_slack;
  }

  void step() {
    std::vector<State*> busy;
    double resting = 0;
    double most = 0;
    double least = 0;
    int gpus = 0;
    for (State& state : states_) {
      if (state.job == state.slot->queue.size() || state.slot->start > run_.seconds) {
        resting += state.slot->resting_watts;
        continue;
      }
      busy.push_back(&state);
      gpus += state.slot->gpus;
      most += state.slot->gpus * response_of(state).points.back().watts;
      least += state.slot->gpus * response_of(state).points.front().watts;
    }
    const double budget = capping_.budget - resting;
    double watts = 0;
    std::vector<PowerController::Observed> observed;
    observed.reserve(busy.size());
    for (State* state : busy) {
      if (!is_controlled_) state->pace = pace_within(response_of(*state), budget / gpus);
      for (const double own : observed.emplace_back(advance(*state)).watts) watts += own;
    }
    run_.seconds += capping_.interval;
    run_.joules += (watts + resting) * capping_.interval;
    if (least > budget) ++run_.steps_out_of_reach;
    if (most > budget) {
      ++run_.binding_steps;
      run_.tracking_error += std::abs(watts - budget) / capping_.budget;
      // Nothing has been measured before the first.
      if (run_.binding_steps > 1)
        run_.worst_excess = std::max(run_.worst_excess, (watts - budget) / capping_.budget);
    }
    if (!is_controlled_) return;
    const auto began = std::chrono::steady_clock::now();
    const std::vector<double> paces = controller_.step(observed, budget, capping_.interval);
    run_.longest_decision =
        std::max<Seconds>(run_.longest_decision, std::chrono::steady_clock::now() - began);
    for (std::size_t index = 0; index < busy.size(); ++index) busy[index]->pace = paces[index];
  }

  static double pace_within(const Response& response, double watts) {
    if (response.points.back().watts <= watts) return 1;
    return highest_that(response.points[0].pace, 1, 12,
                        [&](double pace) { return response.at(pace).watts <= watts; });
  }

  PowerController::Observed advance(State& state) {
    const Tenant& tenant = state.tenant();
    const Response& response = response_of(state);
    state.pace = std::max(state.pace, response.points[0].pace);
    const Response::Point point = response.at(state.pace);
    const double seconds = point.seconds * (1 + capping_.noise * random_.bell());
    PowerController::Observed observed{mix(&state - states_.data(), state.job), state.pace,
                                       response.points[0].pace, std::vector<double>(state.slot->gpus),
                                       seconds};
    for (double& watts : observed.watts) watts = point.watts * (1 + capping_.noise * random_.bell());
    const double needed = (tenant.iterations - state.done) * seconds;
    state.age += std::min(needed, capping_.interval);
    state.done += capping_.interval / seconds;
    if (needed > capping_.interval) {
      if (tenant.deadline) observed.deadline = {tenant.iterations - state.done, *tenant.deadline - state.age};
      return observed;
    }
    ++run_.jobs;
    run_.deadlines += tenant.deadline ? 1 : 0;
    run_.missed += state.age > tenant.deadline.value_or(kInfinity) ? 1 : 0;
    run_.mean_stretch += state.age / (tenant.iterations * tenant.without_slack->points.back().seconds);
    state = {state.slot, state.job + 1, 0, 0, state.pace};
    return observed;
  }

  const Capping& capping_;
  const bool is_controlled_;
  RandomSource random_;
  std::vector<State> states_;
  PowerController controller_;
  CappedRun run_;
};

}  // namespace

CappedRun run_capped(const std::vector<Slot>& slots, const Capping& capping, Capping::Rule rule) {
  constexpr double kMostGpuSteps = 2e9;
  constexpr double kCostOfASlot = 40;  // In GPUs.
  double longest = 0;
  double gpus = 0;
  for (const Slot& slot : slots) {
    double end = slot.start;
    for (const Tenant& tenant : slot.queue) end += tenant.iterations * tenant.response->points[0].seconds;
    longest = std::max(longest, end);
    gpus += slot.gpus + kCostOfASlot;
  }
  if (longest / capping.interval * gpus > kMostGpuSteps) {
    throw InputError(fmt::format(
        "the run could take {:.3g} steps, which is too many for its GPUs; give a longer --interval",
        longest / capping.interval));
  }
  return CappedCluster(slots, capping, rule).run();
}

}  // namespace echelon::sim
