#pragma once

// The parts of a comparison's reports that are about energy and heat. The view must have `power`.

#include "sim/compare/history.h"
#include "sim/report/comparison_report.h"
#include "sim/report/json.h"

namespace echelon::sim {

std::string describe_energy(const Comparison& comparison, const ComparisonView& view);
/// Adds to a run's object, and to those of its jobs.
void add_energy(const PolicyRun& run, const ComparisonView& view, Json& object);
/// The view must have `telemetry`.
Json json_of_telemetry(const ComparisonView& view);
/// The lines of the page's charts of power and temperature.
Json power_lines(const History& history, const ComparisonView& view, Seconds until);

}  // namespace echelon::sim
