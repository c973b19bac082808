#pragma once

#include "sim/calibrate/gpu_fit.h"

namespace echelon::sim {

/// Without `all_rows`, only the worst and those that were not measured.
std::string describe_fit(const GpuFit& fit, bool all_rows);
std::string fit_as_json(const GpuFit& fit);

}  // namespace echelon::sim
