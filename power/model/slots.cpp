// The jobs that a capped run is tried on.

#include <algorithm>
#include <cmath>

#include "power/model/capped_run.h"
#include "sim/engine/shared_gpus.h"
#include "sim/search/random_source.h"

namespace echelon::sim {
namespace {

std::shared_ptr<const Response> response_of(PacedJob& job, const PacedJob::Reliefs& reliefs) {
  constexpr int kSteps = 10;
  auto response = std::make_shared<Response>();
  for (int step = 0; step <= kSteps; ++step) {
    const double pace = std::lerp(ClockCurve::kLeastClock, 1.0, 1.0 * step / kSteps);
    const Cost cost = job.cost_at(reliefs, pace);
    const double seconds = std::max(cost.seconds, 1e-9);
    response->points.push_back({pace, seconds, cost.joules / seconds / static_cast<double>(reliefs.size())});
  }
  return response;
}

/// Zeus gives no clocks, so the power limit stands for the pace.
std::shared_ptr<const Response> response_of(const LimitCurve& curve) {
  auto response = std::make_shared<Response>();
  for (const LimitPoint& point : curve.points)
    response->points.push_back({point.limit / curve.points.back().limit, point.seconds, point.watts});
  return response;
}

}  // namespace

Response::Point Response::at(double pace) const {
  const auto above = std::lower_bound(points.begin() + 1, points.end() - 1, pace,
                                      [](const Point& point, double wanted) { return point.pace < wanted; });
  const Point& below = *(above - 1);
  const double share = std::clamp((pace - below.pace) / (above->pace - below.pace), 0.0, 1.0);
  return {pace, std::lerp(below.seconds, above->seconds, share), std::lerp(below.watts, above->watts, share)};
}

std::vector<Slot> slots_of(const Scenario& scenario, const ClusterPower& power, double slowdown) {
  if (const auto shared = describe_shared_gpus(scenario))
    throw InputError({scenario.jobs[0].graph.file()},
                     *shared + "; a budget sets a clock for each rank, so place each on its own GPU");
  std::vector<Slot> slots;
  for (std::size_t index = 0; index < power.size(); ++index) {
    const Job& job = scenario.jobs[index];
    PacedJob paced(scenario, power, index);
    Tenant tenant{response_of(paced, paced.spend_slack(slowdown)), response_of(paced, paced.no_relief())};
    const double seconds = scenario.horizon.value_or(std::chrono::hours(1)).count();
    tenant.iterations = job.iterations ? *job.iterations : seconds / tenant.without_slack->at(1).seconds;
    if (job.deadline) tenant.deadline = job.deadline->count();
    Slot& slot = slots.emplace_back(Slot{job.graph.rank_count(), job.start.count(), 0, {tenant}});
    for (const RankPower& rank : power[index].ranks) slot.resting_watts += rank.curve.base;
  }
  return slots;
}

std::vector<Slot> drawn_slots(const std::vector<std::vector<LimitCurve>>& kinds, int gpus,
                              std::uint64_t seed) {
  constexpr int kJobsInAQueue = 6;
  RandomSource random(seed);
  std::vector<Slot> slots;
  while (gpus > 0) {
    const std::vector<LimitCurve>& curves = kinds[slots.size() % kinds.size()];
    Slot& slot = slots.emplace_back(Slot{std::min(gpus, 1 << random.below(4))});
    gpus -= slot.gpus;
    for (int job = 0; job < kJobsInAQueue; ++job) {
      const auto response = response_of(curves[random.below(curves.size())]);
      const double seconds = std::lerp(600.0, 3600.0, uniform_from(random.bits()));
      slot.queue.push_back({response, response, seconds / response->at(1).seconds,
                            seconds * std::lerp(1.05, 1.5, uniform_from(random.bits()))});
    }
  }
  return slots;
}

double uncapped_watts(const std::vector<Slot>& slots) {
  double watts = 0;
  for (const Slot& slot : slots) {
    for (const Tenant& tenant : slot.queue)
      watts += slot.gpus * tenant.without_slack->at(1).watts / static_cast<double>(slot.queue.size());
  }
  return watts;
}

}  // namespace echelon::sim
