#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scheduler/gate/admission.h"
#include "scheduler/policy/rule.h"

namespace echelon::plugin {

enum class TransportChoice { automatic, verbs, tcp, dpdk, vendor };
enum class GpuDirect { automatic, on, off };
enum class Policy { echelon, plan, roles, fair };

struct DpdkSettings {
  std::vector<std::string> devices;  ///< This and the next two go by the local rank.
  std::vector<std::string> addresses;
  std::vector<std::string> gateways;
  std::vector<std::string> eal;
  std::optional<int> mtu;
};

/// The ECHELON_* variables. Their defaults and meanings are in setting_table().
struct Settings {
  TransportChoice transport{};
  std::string vendor;  ///< The net plugin that is the transport.
  GpuDirect gpu_direct{};
  Policy policy{};
  bool compares = false;             ///< The policy is then `echelon`.
  std::optional<std::size_t> paths;  ///< For each pair of NICs. Empty for as many as help.
  const Rule* rule = nullptr;        ///< It takes the place of the roles.
  std::string plan;
  std::string job;
  std::string cluster_job;  ///< `job`, or else the launcher's name for it, in plain letters.
  std::string host;         ///< NCCL_HOSTID.
  std::string description;
  std::optional<int> rank;
  std::string record;
  Bytes most_recorded;
  std::string metrics;
  std::string shared;
  std::string group;
  std::string profiler;
  std::optional<bool> kernel_events;
  std::vector<int> dscp;
  std::vector<int> service_levels;
  GateConfig gate;
  std::optional<Seconds> peer_timeout;
  Seconds connect_timeout{};
  std::string tcp_congestion;
  std::optional<BitRate> tcp_pace;
  DpdkSettings dpdk;
  bool log_sends = false;

  int traffic_classes() const;
  /// As NCCL tells hosts apart.
  std::string host_label() const;
  /// After this much silence a peer is warned of, or with a timeout given up.
  Seconds longest_silence() const { return peer_timeout.value_or(Seconds{60}); }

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

/// What follows "plugin:" in a value of ECHELON_TRANSPORT; empty for any other.
std::string vendor_named_in(const std::string& transport);

/// A variable's trimmed value; absent when unset or empty.
std::optional<std::string> environment(const char* name);
/// Throws InputError when the variable is set to anything but a whole number in the range.
std::optional<int> environment_integer(const char* name, int least, int most);
/// This process's rank in its job, from ECHELON_RANK or else from its launcher.
std::optional<int> launcher_rank();

}  // namespace echelon::plugin
