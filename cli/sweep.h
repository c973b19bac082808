#pragma once

#include "cli/commands.h"
#include "power/report/power_report.h"
#include "sim/compare/comparison.h"

namespace echelon::cli {

/// Simulates the scenario's job in every combination of `lists`, each like "tp=2,4,8", under the last policy.
std::vector<sim::SweptLayout> sweep(const ScenarioFlags& flags, const std::vector<std::string>& lists,
                                    sim::ComparisonOptions options);

}  // namespace echelon::cli
