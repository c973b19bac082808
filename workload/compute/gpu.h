#pragma once

#include <array>
#include <filesystem>

#include "workload/compute/clock_curve.h"
#include "workload/job/description.h"

namespace echelon {

struct Gpu {
  std::vector<std::string> names;  ///< Its own, and then those of the GPUs that it is like.
  std::array<double, 4> flops{};   ///< A second, by precision; 0 for one that it lacks.
  Bytes memory;
  BitRate bandwidth;
  double clock_mhz = 0;
  bool usually_has_flash_attention = false;

  double limit = 0;          ///< Its default one, in watts.
  double compute_watts = 0;  ///< Above the base, with its arithmetic wholly busy; and with its memory.
  double memory_watts = 0;
  ClockCurve curve;

  double throttles_at = 0;
  double kelvin_per_watt = 0;
  Seconds time_constant{0};

  const std::string& name() const { return names[0]; }
  /// A precision that it lacks runs as the next wider one.
  double peak(Precision precision) const;
};

/// `folder` has the GPUs that it may be like. Throws InputError.
Gpu read_gpu(const std::filesystem::path& file, const std::filesystem::path& folder);

}  // namespace echelon
