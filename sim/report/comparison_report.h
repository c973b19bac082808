#pragma once

#include <string>

#include "sim/compare/comparison.h"

namespace echelon::sim {

struct ComparisonView {
  bool all_rows = false;  ///< Otherwise only the busiest links and the latest EchelonFlows are listed.
  bool timing = false;    ///< Wall-clock times, the only part that differs from run to run.
};

/// For people: the verdict, then policies, jobs, links and EchelonFlows.
std::string describe_comparison(const Comparison& comparison, const ComparisonView& view);
std::string comparison_as_json(const Comparison& comparison, const ComparisonView& view);

}  // namespace echelon::sim
