#include "power/model/slack_clocks.h"

#include <algorithm>

#include "base/bisection.h"
#include "power/model/energy.h"
#include "sim/search/fixed_rules.h"

namespace echelon::sim {

PacedJob::PacedJob(const Scenario& scenario, const ClusterPower& power, std::size_t job)
    : alone_{scenario.topology, scenario.topology_assumed, {}, {scenario.jobs[job]}, scenario.hardware},
      settled_(power[job]),
      power_{settled_} {}

void PacedJob::set_clocks(const Reliefs& reliefs, double pace) {
  for (std::size_t rank = 0; rank < reliefs.size(); ++rank)
    power_[0].ranks[rank].clock =
        std::max(ClockCurve::kLeastClock, settled_.ranks[rank].clock * reliefs[rank] * pace);
  apply_clocks(power_[0], alone_.jobs[0]);
}

Cost PacedJob::cost_at(const Reliefs& reliefs, double pace) {
  set_clocks(reliefs, pace);
  const Model model(alone_);
  const Outcome outcome = simulate(model, deadline_rule(model, 1), {{{0, {}, 1}}, {}, alone_.hardware, true});
  return {outcome.end.count(), energy_of(alone_, power_, outcome).joules};
}

/// A stage that waits for a busier one has slack in all but its first and last passes. So it has room up to
/// that stage's load, though the least of its slacks is zero.
std::vector<double> PacedJob::room() {
  set_clocks(no_relief(), 1);
  const Model model(alone_);
  const JobModel& job = model.jobs()[0];
  std::vector<double> loads(job.graph().rank_count() / job.graph().lanes());
  std::vector<double> slacks(loads.size(), kInfinity);
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    const Step& step = job.steps[task];
    if (step.is_transfer() || step.idle) continue;
    loads[step.worker] += step.amount;
    slacks[step.worker] =
        std::min(slacks[step.worker], (job.timeline.latest_finish[task] - job.timeline.finish(task)).count());
  }
  const double heaviest = std::ranges::max(loads);
  std::vector<double> room(loads.size(), 1);
  for (std::size_t worker = 0; worker < loads.size(); ++worker) {
    if (loads[worker] > 0) room[worker] = std::max(heaviest, loads[worker] + slacks[worker]) / loads[worker];
  }
  return room;
}

/// Energy falls most steeply from the highest clock, and every stage lengthens the pipeline's ramps alike. So
/// all are slowed by one factor, each as far as it has room, and the simulator says how large that may be.
PacedJob::Reliefs PacedJob::spend_slack(double slowdown) {
  constexpr double kMostStretch = 2.5;
  constexpr int kHalvings = 8;
  const std::vector<double> rooms = room();
  const std::vector<double> shares = shares_of_worker(alone_.jobs[0]);
  const int lanes = alone_.jobs[0].graph.lanes();
  Reliefs best = no_relief();
  const Cost before = cost_at(best);
  double least_joules = before.joules;
  for (const double used : {0.97, 0.75}) {
    const auto is_in_time = [&](double factor) {
      Reliefs reliefs = no_relief();
      for (std::size_t index = 0; index < reliefs.size(); ++index) {
        const RankPower& rank = settled_.ranks[index];
        // A shard that waits for a slower one has that time for nothing.
        const double stretch = std::min(factor, 1 + used * (rooms[index / lanes] - 1)) / shares[index];
        if (stretch > 1 + 1e-9)
          reliefs[index] = std::min(1.0, rank.clock_for_stretch(stretch * rank.stretch()) / rank.clock);
      }
      const Cost cost = cost_at(reliefs);
      if (cost.seconds > before.seconds * (1 + slowdown + 1e-12)) return false;
      if (cost.joules < least_joules) std::tie(best, least_joules) = std::tie(reliefs, cost.joules);
      return true;
    };
    const double most = std::min(kMostStretch, std::ranges::max(rooms));
    if (is_in_time(most)) break;
    highest_that(1, most, kHalvings, is_in_time);
  }
  return best;
}

}  // namespace echelon::sim
