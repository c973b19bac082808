#pragma once

#include <filesystem>
#include <map>

#include "workload/compute/gpu.h"
#include "workload/compute/gpu_calibration.h"
#include "workload/compute/hardware.h"

namespace echelon {

/// Finds GPUs and their calibrations, and reads each file once. Every call throws InputError.
class GpuCatalogue {
 public:
  static constexpr const char* kAssumed = "a100";

  /// What comes before a scenario's own `hardware`.
  struct Choices {
    std::optional<std::string> gpu;
    std::vector<std::string> calibrations;
    bool is_afresh = false;  ///< The shipped calibrations are left out.
  };

  GpuCatalogue(std::filesystem::path folder, Choices choices);

  /// It lasts as long as the catalogue.
  const Gpu& gpu_of(const HostShape& host, const Hardware& hardware);
  bool is_assumed(const HostShape& host, const Hardware& hardware) const {
    return !choices_.gpu && !hardware.gpu && !host.gpu;
  }

  /// The nearest calibration: for the precision, then the framework, then the GPU. Absent if the GPU has
  /// none.
  std::optional<TimeConstants> times_for(const Gpu& gpu, const Hardware& hardware, const Description& job);
  ClockCurve curve_for(const Gpu& gpu, const Hardware& hardware);

 private:
  /// The user's first.
  std::vector<const GpuCalibration*> calibrations(const Hardware& hardware);

  std::filesystem::path folder_;
  Choices choices_;
  std::vector<std::filesystem::path> shipped_;
  std::map<std::string, Gpu> gpus_;
  std::map<std::string, GpuCalibration> calibrations_;
};

}  // namespace echelon
