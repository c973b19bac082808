#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/gate/budget.h"

namespace echelon::plugin {

enum class TransportChoice { automatic, verbs, tcp };
enum class Policy { echelon, roles, fair };

/// The ECHELON_* variables. Their defaults and meanings are in setting_table().
struct Settings {
  TransportChoice transport{};
  Policy policy{};
  std::string plan;
  std::string job;
  std::string cluster_job;  ///< `job`, or else the launcher's name for it, in plain letters.
  std::string description;
  std::optional<int> rank;
  std::optional<int> gpu;
  std::string record;
  Bytes most_recorded;
  std::string metrics;
  std::string shared;
  std::string group;
  std::string profiler;
  bool kernel_events = false;
  std::vector<int> dscp;
  std::vector<int> service_levels;
  GateConfig gate;
  Seconds peer_timeout{};
  Seconds connect_timeout{};
  std::string tcp_congestion;
  std::optional<BitRate> tcp_pace;
  bool log_sends = false;

  int traffic_classes() const;

  /// Throws InputError that names the variable.
  static Settings from_environment();
};

struct Setting {
  const char* name;
  const char* type;
  const char* fallback;  ///< Empty: unset.
  const char* help;
  void (*apply)(Settings& settings, const std::string& value);
};

std::span<const Setting> setting_table();

/// A variable's trimmed value; absent when unset or empty.
std::optional<std::string> environment(const char* name);
/// Throws InputError when the variable is set to anything but a whole number in the range.
std::optional<int> environment_integer(const char* name, int least, int most);
/// This process's rank in its job, from ECHELON_RANK or else from its launcher.
std::optional<int> launcher_rank();

}  // namespace echelon::plugin
