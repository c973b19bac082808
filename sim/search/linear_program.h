#pragma once

#include <vector>

namespace echelon::sim {

/// The largest gains . x with x >= 0 and, for each row, its entries . x at most its last entry.
/// Nothing may be negative, and the rows must bound every x.
double maximise(const std::vector<double>& gains, std::vector<std::vector<double>> rows);

}  // namespace echelon::sim
