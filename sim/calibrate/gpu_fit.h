#pragma once

#include "sim/calibrate/limit_curves.h"
#include "workload/compute/gpu_catalogue.h"

namespace echelon::sim {

/// A calibration, and how well it explains what was measured.
struct GpuFit {
  struct Row {
    std::string name;
    std::optional<double> measured;  ///< Seconds.
    double predicted = 0;
    std::optional<double> measured_watts;
    std::optional<double> predicted_watts;
  };

  GpuCalibration calibration;
  std::vector<Row> rows;
};

/// Fits the time constants to the scenarios' jobs that have `measured`, each run alone. The fit is drawn
/// towards the catalogue's, and each file counts equally. Without `refits`, it only predicts. Throws
/// InputError.
GpuFit fit_times(const std::vector<std::string>& files, const ScenarioOptions& options,
                 GpuCatalogue& catalogue, bool refits);

/// Fits the curve so that each workload's lowest and highest limits predict its others.
GpuFit fit_curve(const std::vector<LimitCurve>& curves, const Gpu& gpu, const ClockCurve& start, bool refits);

}  // namespace echelon::sim
