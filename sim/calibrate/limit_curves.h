#pragma once

#include <filesystem>
#include <vector>

#include "base/input_error.h"
#include "workload/compute/clock_curve.h"

namespace echelon::sim {

/// One workload under several power limits.
struct LimitCurve {
  std::string workload;
  std::vector<LimitPoint> points;  ///< At least two, by rising limit.
  std::vector<double> wanted;      ///< Limits between those, with no measurement.
};

/// Whether the file begins with the columns of Zeus's summaries.
bool has_limit_curves(const std::filesystem::path& file);
/// Rows with `power_limit`, `time_per_epoch` and `average_power`. The other columns name the workload, and
/// repeated rows are averaged. Throws InputError.
std::vector<LimitCurve> read_limit_curves(const std::filesystem::path& file);

}  // namespace echelon::sim
