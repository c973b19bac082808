#pragma once

#include "workload/trace/matching.h"

namespace echelon {

/// By rank, how many seconds after the first one its program starts. Ranks end a collective together, so
/// where their clocks say otherwise, the clocks are corrected.
std::vector<double> start_skews(const Matching& matching, Notes& notes);

}  // namespace echelon
