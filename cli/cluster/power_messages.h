#pragma once

// What agents and `echelon power --live` tell each other through etcd. The parsers throw InputError.

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace echelon::cli {

struct GpuReading {
  int gpu = 0;
  double watts = 0;
  bool is_settable = false;
  std::string job;  ///< UID/NAME. Empty unless exactly one job is known to use it.
  int rank = 0;
  std::optional<double> iteration_seconds;
};

/// By GPU: a share of its highest clock.
using Paces = std::map<int, double>;

std::string serialize(const std::vector<GpuReading>& readings);
std::vector<GpuReading> parse_readings(const std::string& text);
std::string serialize(const Paces& paces);
Paces parse_paces(const std::string& text);

}  // namespace echelon::cli
