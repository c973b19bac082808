#pragma once

#include "cli/commands.h"
#include "workload/scenario/scenario.h"

namespace echelon::cli {

/// Runs the scenario for every combination of the values in `--sweep`, and returns what to print.
std::string sweep(SimOptions options, const ScenarioOptions& allowed);

}  // namespace echelon::cli
