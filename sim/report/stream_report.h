#pragma once

#include "sim/report/json.h"
#include "sim/stream/stream.h"

namespace echelon::sim {

/// `runs` are from run_stream() with these options.
Json json_of(const Scenario& scenario, const std::vector<StreamRun>& runs, const ComparisonOptions& options);
/// Both take that JSON.
std::string describe_stream(const Json& report, bool all_rows);
std::string stream_as_html(const Json& report, const std::string& title);

}  // namespace echelon::sim
