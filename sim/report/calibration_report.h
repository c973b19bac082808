#pragma once

#include "sim/calibrate/calibration.h"

namespace echelon::sim {

std::string describe_calibration(const Calibration& calibration, const std::vector<NcclLog>& logs,
                                 bool all_rows);
std::string calibration_as_json(const Calibration& calibration, const std::vector<NcclLog>& logs);

}  // namespace echelon::sim
