#pragma once

// A comparison, for other tools. Each repeats the runs to record them.

#include <string>

#include "sim/report/comparison_report.h"

namespace echelon::sim {

struct Export {
  std::string content;
  std::optional<Seconds> stops_at;  ///< Where it was too large to hold the whole of a run.
};

/// A row for each run of each computation and transfer.
Export comparison_as_csv(const Comparison& comparison);
/// Chrome's trace events, which Perfetto opens.
Export comparison_as_perfetto(const Comparison& comparison);
/// One page that needs nothing else. It says itself what it leaves out.
std::string comparison_as_html(const Comparison& comparison, const ComparisonView& view,
                               const std::string& title);

}  // namespace echelon::sim
