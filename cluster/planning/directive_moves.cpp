#include "cluster/planning/directive_moves.h"

#include <algorithm>

namespace echelon::cluster {
namespace {

/// The class of the job's most urgent role, and then of its least urgent one in each quarter.
using Steps = std::array<int, 5>;

Steps steps_of(const Directive& directive, const DirectedJob& job) {
  Steps steps{directive.class_of(job.roles().front())};
  for (std::size_t quarter = 0; quarter < directive.haste.size(); ++quarter)
    steps[1 + quarter] = directive.class_of(job.roles().back(), quarter);
  return steps;
}

void set_steps(Directive& directive, const DirectedJob& job, const Steps& steps) {
  set_classes(directive, job, job.roles().size() > 1 ? std::min(steps[0], steps[1]) : steps[1], steps[1]);
  for (std::size_t quarter = 1; quarter < directive.haste.size() && job.can_hasten(); ++quarter)
    directive.haste[quarter] = std::max(directive.haste[quarter - 1], steps[1] - steps[1 + quarter]);
}

}  // namespace

void set_classes(Directive& directive, const DirectedJob& job, int soon, int late) {
  const std::vector<Role>& roles = job.roles();
  if (roles.empty()) return;
  directive.haste = {};
  directive.classes = {0, (soon + late) / 2, late, late};
  directive.classes.at(static_cast<std::size_t>(roles.back())) = late;
  directive.classes.at(static_cast<std::size_t>(roles.front())) = soon;
}

void hasten(Directive& directive, const DirectedJob& job, std::size_t quarter) {
  if (job.roles().empty() || (quarter > 0 && !job.can_hasten())) return;
  Steps steps = steps_of(directive, job);
  for (std::size_t step = 1 + quarter; step < steps.size(); ++step)
    steps[step] = std::max(steps[step] - 1, 0);
  steps[0] = std::min(steps[0], steps.back());
  set_steps(directive, job, steps);
}

void shuffle_classes(Directive& directive, const DirectedJob& job, RandomSource& random) {
  if (job.roles().empty()) return;
  Steps steps;
  for (int& step : steps) step = static_cast<int>(random.below(directive.traffic_classes));
  std::sort(steps.begin() + 1, steps.end(), std::greater{});
  steps[0] = std::min(steps[0], steps.back());
  set_steps(directive, job, steps);
}

std::vector<Directive> with_other_classes(const Directive& from, const DirectedJob& job) {
  if (job.roles().empty()) return {};
  const int last = from.traffic_classes - 1;
  const Steps now = steps_of(from, job);
  std::vector<Directive> moves;
  const auto offer = [&](const auto& change) {
    Directive move = from;
    change(move);
    const Steps steps = steps_of(move, job);
    const auto is_alike = [&](const Directive& other) { return steps_of(other, job) == steps; };
    if (steps != now && std::ranges::none_of(moves, is_alike)) moves.push_back(std::move(move));
  };
  for (const std::size_t quarter : {0, 2, 3}) {
    offer([&](Directive& move) { hasten(move, job, quarter); });
    Steps later = now;
    for (std::size_t step = 1; step <= (quarter == 0 ? 4 : quarter); ++step)
      later[step] = std::min(later[step] + 1, last);
    if (quarter == 0 || job.can_hasten()) offer([&](Directive& move) { set_steps(move, job, later); });
  }
  for (const int level : {0, last}) offer([&](Directive& move) { set_classes(move, job, level, level); });
  for (const int soon : {0, now[0] + 1}) {
    Steps steps = now;
    steps[0] = soon;
    offer([&](Directive& move) { set_steps(move, job, steps); });
  }
  return moves;
}

std::vector<Directive> with_other_paces(const Directive& from, const DirectedJob& job) {
  std::vector<Directive> moves;
  for (const double weight : {1.0, 0.7, 0.5, 0.3}) {
    if (job.roles().empty() || job.roles().back() == Role::blocking || weight == from.weight) continue;
    Directive& move = moves.emplace_back(from);
    move.weight = weight;
    move.pace = {weight < 1 ? weight * job.nic_rate().bits_per_second : 0};
  }
  return moves;
}

}  // namespace echelon::cluster
