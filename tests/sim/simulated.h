#pragma once

#include <fmt/core.h>

#include <random>

#include "sim/search/fixed_rules.h"

namespace echelon::testing {

/// A scenario from text, with its model.
struct Simulated {
  explicit Simulated(const std::string& text)
      : scenario(parse_scenario(text, "s.yaml", {{ECHELON_SOURCE_FOLDER "/topologies"}, BitRate{8e9}})),
        model(scenario) {}

  sim::Outcome run(const sim::Scheduling& scheduling = {}) const {
    sim::Trial trial = sim::Trial::of(model);
    trial.detailed = true;
    return sim::simulate(model, scheduling, trial);
  }
  sim::Outcome run(Policy policy, std::optional<int> classes = std::nullopt) const {
    return run(sim::fixed_rule(policy, model, classes));
  }
  double end() const { return run().end.count(); }

  Scenario scenario;
  sim::Model model;
};

/// One job. Without a topology in `more`, each rank has its own link of 1 GB/s.
inline std::string job_of(const std::string& tasks, const std::string& more = "") {
  return more + "\njobs: [{name: j, tasks: [" + tasks + "]}]";
}

/// Chains of a computation, a transfer and a computation on four ranks, with a few links between chains.
inline std::string random_tasks(std::mt19937& random, int transfers) {
  const std::vector<std::string> collectives = {"allreduce", "allgather", "alltoall"};
  std::string tasks = "{id: all, compute: 0, rank: 3}";
  for (int i = 0; i < transfers; ++i) {
    const unsigned from = random() % 3;
    const unsigned to = (from + 1 + random() % 3) % 4;
    const std::string after = i > 0 && random() % 3 == 0 ? fmt::format("c{}", random() % i) : "";
    tasks +=
        fmt::format(", {{id: p{}, compute: {}ms, rank: {}, after: [{}]}}", i, random() % 500, from, after);
    const bool is_send = random() % 3 > 0;
    const std::string kind = is_send ? "send" : collectives[random() % 3];
    tasks += fmt::format(", {{id: x{0}, {1}: {2}MB, ranks: [{3}], after: p{0}}}", i, kind,
                         100 + random() % 900, is_send ? fmt::format("{}, {}", from, to) : "0, 1, 2, 3");
    tasks += fmt::format(", {{id: c{0}, compute: {1}ms, rank: {2}, after: x{0}}}", i, random() % 1500, to);
  }
  return tasks;
}

}  // namespace echelon::testing
