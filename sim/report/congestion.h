#pragma once

// Queues, pauses, marks and losses, which only the packet model has.

#include "sim/compare/history.h"
#include "sim/report/json.h"

namespace echelon::sim {

/// Totals, and the worst links.
Json json_of_congestion(const PolicyRun& run, std::size_t most);
std::string describe_congestion(const Comparison& comparison, std::size_t most);

/// For each congested link, its name and a list for each measure, by interval.
Json congestion_over_time(const History& history);

}  // namespace echelon::sim
