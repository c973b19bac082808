#pragma once

// What agents and `echelon power --live` tell each other through etcd. The parsers throw InputError.

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace echelon::cluster {

/// How long clock limits outlast their controller's last heartbeat.
constexpr std::chrono::seconds kClockOrderLife{10};

struct GpuReading {
  std::string gpu;  ///< Its UUID.
  double watts = 0;
  double pace = 1;  ///< The limit that it was under as it drew them.
  bool is_settable = false;
  std::string job;  ///< UID/NAME. Empty unless exactly one job is known to use it.
  int rank = 0;
  std::optional<double> iteration_seconds;
};

struct GpuPace {
  std::string job;  ///< The limit ends when this job leaves the GPU.
  double pace = 1;  ///< A share of the highest clock.
};
using Paces = std::map<std::string, GpuPace>;  ///< By UUID.

std::string serialize(const std::vector<GpuReading>& readings);
std::vector<GpuReading> parse_readings(const std::string& text);
std::string serialize(const Paces& paces);
Paces parse_paces(const std::string& text);

}  // namespace echelon::cluster
