#pragma once

// Changes to a scenario that might help. Each looks for its own cause, and proposes nothing without it.

#include "sim/compare/comparison.h"

namespace echelon::sim {

struct Remedy {
  Advice::Kind kind;
  std::string change;
  std::function<void(Scenario&)> apply;
};

/// `run` is the default deployment's.
void add_network_remedies(const PolicyRun& run, std::vector<Remedy>& remedies);
void add_job_remedies(const Scenario& scenario, std::vector<Remedy>& remedies);

/// The first few, and how many more there are.
std::string first_of(std::vector<std::string> names);

}  // namespace echelon::sim
