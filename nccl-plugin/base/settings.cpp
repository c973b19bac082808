#include "nccl-plugin/base/settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "base/clock.h"
#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/launcher.h"
#include "nccl-plugin/base/process.h"
#include "scheduler/messages/report.h"
#include "scheduler/paths/path_set.h"
#include "scheduler/plan/plan.h"

namespace echelon::plugin {
namespace {

constexpr int kHighestRank = std::numeric_limits<int>::max();

int integer(const std::string& text, int least, int most) {
  const auto value = parse_integer(text);
  if (!value || *value < least || *value > most) {
    throw InputError(fmt::format("{} is not a whole number from {} to {}", quote(text), least, most));
  }
  return static_cast<int>(*value);
}

template <typename T>
T choice(const std::string& text, const std::vector<std::string>& choices) {
  const auto found = std::find(choices.begin(), choices.end(), lowercase(text));
  if (found == choices.end()) throw InputError(quote(text) + " is not known; " + suggest(text, choices));
  return static_cast<T>(found - choices.begin());
}

std::vector<int> class_list(const std::string& text, int most) {
  std::vector<int> values;
  for (const std::string& piece : split(text, ',')) values.push_back(integer(piece, 0, most));
  if (values.size() > kMostTrafficClasses) throw InputError("there can be at most 8 traffic classes");
  return values;
}

Bytes window(const std::string& text) {
  const Bytes size = parse_bytes(text);
  if (size.count < 16384 || size.count > (1U << 30))
    throw InputError(quote(text) + " is not from 16KiB to 1GiB");
  return size;
}

Seconds at_least(const std::string& text, Seconds least) {
  const Seconds time = parse_time(text);
  if (time < least) throw InputError(quote(text) + " is below the minimum of " + to_string(least));
  return time;
}

void choose_policy(Settings& settings, const std::string& text) {
  std::vector<std::string> names = {"echelon", "plan", "static", "fair", "compare"};
  const std::size_t named = names.size();
  std::ranges::transform(all_rules(), std::back_inserter(names),
                         [](const Rule& rule) { return std::string(rule.name); });
  const auto chosen = choice<std::size_t>(text, names);
  settings.policy = chosen + 1 < named ? static_cast<Policy>(chosen) : Policy::roles;
  settings.compares = names[chosen] == "compare";
  if (settings.compares) settings.policy = Policy::echelon;
  if (chosen >= named) settings.rule = &all_rules()[chosen - named];
}

using Text = const std::string&;

constexpr auto kSettings = std::to_array<Setting>({
    {"ECHELON_TRANSPORT", "auto, verbs, tcp, dpdk, plugin:NAME", "auto",
     "With auto: verbs if an RDMA port is up, else TCP with a warning. NAME is as for NCCL_NET_PLUGIN.",
     [](Settings& s, Text text) {
       s.vendor = vendor_named_in(text);
       s.transport = s.vendor.empty()
                         ? choice<TransportChoice>(text, {"auto", "verbs", "tcp", "dpdk", "plugin:NAME"})
                         : TransportChoice::vendor;
     }},
    {"ECHELON_GPUDIRECT", "auto, on, off", "auto",
     "With on, verbs assumes a peer-memory module that it cannot see. With off, NCCL stages through the "
     "host.",
     [](Settings& s, Text text) {
       s.gpu_direct = choice<GpuDirect>(text, {"auto", "on", "off"});
     }},
    {"ECHELON_POLICY", "echelon, compare, plan, static, fair, a rule", "echelon",
     "echelon orders only where a trial shows a gain. compare also measures that against NCCL's behaviour. "
     "plan always orders, by the plan or hints. static "
     "always orders by roles, and a rule such as smallest-first by that rule. fair never orders.",
     choose_policy},
    {"ECHELON_PATHS", "auto, 1-16", "auto",
     "Paths for each pair of NICs. auto opens more only where they help. 1 is NCCL's behaviour, with no "
     "failover, and is the default under ECHELON_POLICY=fair.",
     [](Settings& s, Text text) {
       if (lowercase(text) != "auto") s.paths = integer(text, 1, PathSet::kMostPaths);
     }},
    {"ECHELON_PLAN", "path", "",
     "A file from `echelon plan -o`. If it is unusable, the plugin warns and goes on without it.",
     [](Settings& s, Text text) { s.plan = text; }},
    {"ECHELON_JOB", "name", "", "This job's name, in a plan that holds several and for the agent.",
     [](Settings& s, Text text) { s.job = text; }},
    {"ECHELON_DESCRIPTION", "path", "",
     "A scenario with this job, for the coordinator. Otherwise it gets what is learned.",
     [](Settings& s, Text text) { s.description = text; }},
    {"ECHELON_RANK", "integer", "",
     "This process's global rank. Otherwise RANK, OMPI_COMM_WORLD_RANK, PMI_RANK or SLURM_PROCID gives it.",
     [](Settings&, Text text) { integer(text, 0, kHighestRank); }},  // launcher_rank() reads it.
    {"ECHELON_RECORD", "folder", "",
     "Where each process writes a recording, for `echelon diagnose` and `echelon replay`.",
     [](Settings& s, Text text) { s.record = text; }},
    {"ECHELON_RECORD_MAX", "size", "64MB", "A process's recording ends at this size.",
     [](Settings& s, Text text) { s.most_recorded = parse_bytes(text); }},
    {"ECHELON_METRICS", "folder, off", "",
     "Where each process keeps its Prometheus file. Otherwise /dev/shm/echelon-UID.",
     [](Settings& s, Text text) { s.metrics = text; }},
    {"ECHELON_SHARED", "folder, off", "",
     "Where a host's processes share their gates and meet the agent. Otherwise /dev/shm/echelon-UID.",
     [](Settings& s, Text text) { s.shared = text; }},
    {"ECHELON_GROUP", "name or number", "",
     "A Unix group whose members share that folder, which is then /dev/shm/echelon-gGID.",
     [](Settings& s, Text text) { s.group = text; }},
    {"ECHELON_PROFILER", "name or path", "",
     "A profiler plugin to chain behind ours. Otherwise the one that NCCL would load.",
     [](Settings& s, Text text) { s.profiler = text; }},
    {"ECHELON_KERNEL_EVENTS", "0, 1", "",
     "Also times operations by their kernels, from NCCL 2.27. From 2.32, a recording turns it on.",
     [](Settings& s, Text text) { s.kernel_events = integer(text, 0, 1) == 1; }},
    {"ECHELON_DSCP", "list of 0-63", "", "Each traffic class's DSCP, most urgent first, such as 46,26,0.",
     [](Settings& s, Text text) { s.dscp = class_list(text, 63); }},
    {"ECHELON_SL", "list of 0-15", "", "Each traffic class's service level, most urgent first. Verbs only.",
     [](Settings& s, Text text) { s.service_levels = class_list(text, 15); }},
    {"ECHELON_BUDGET_MIN", "size", "",
     "The least that a gate lets queue at its NIC. Otherwise 128KiB, or down to 32KiB under 700 Mbit/s.",
     [](Settings& s, Text text) { s.gate.least_window = window(text); }},
    {"ECHELON_BUDGET_MAX", "size", "64MiB", "The most that a gate lets queue at its NIC.",
     [](Settings& s, Text text) { s.gate.most_window = window(text); }},
    {"ECHELON_FLOOR_PERCENT", "1-50", "2", "The share of a NIC that each waiting communicator keeps.",
     [](Settings& s, Text text) { s.gate.floor_share = integer(text, 1, 50) / 100.0; }},
    {"ECHELON_HOLD_MAX", "time", "100ms",
     "A connection with nothing in flight posts a chunk after this long.",
     [](Settings& s, Text text) { s.gate.longest_hold = to_nanoseconds(at_least(text, Seconds{1e-5})); }},
    {"ECHELON_PEER_TIMEOUT", "time", "",
     "A peer that is frozen or cut off for this long fails the connection. Otherwise it gets a warning.",
     [](Settings& s, Text text) { s.peer_timeout = at_least(text, Seconds{2}); }},
    {"ECHELON_CONNECT_TIMEOUT", "time", "30min",
     "How long making a connection may take, late ranks included.",
     [](Settings& s, Text text) { s.connect_timeout = at_least(text, Seconds{1e-3}); }},
    {"ECHELON_TCP_CONGESTION", "name", "",
     "The TCP congestion control, such as cubic. Otherwise the system's.",
     [](Settings& s, Text text) { s.tcp_congestion = text; }},
    {"ECHELON_TCP_PACE", "rate", "",
     "Limits what this process sends on each interface, to imitate a slower link.",
     [](Settings& s, Text text) { s.tcp_pace = parse_rate(text); }},
    {"ECHELON_DPDK_DEVICE", "devices, between spaces", "",
     "A PCI address or virtual device for each local rank. Otherwise af_packet on NCCL_SOCKET_IFNAME.",
     [](Settings& s, Text text) { s.dpdk.devices = split(text, ' '); }},
    {"ECHELON_DPDK_ADDRESS", "addresses, between spaces", "",
     "Each of those devices' IPv4 address and prefix, such as 10.1.0.5/24.",
     [](Settings& s, Text text) { s.dpdk.addresses = split(text, ' '); }},
    {"ECHELON_DPDK_GATEWAY", "addresses, between spaces", "",
     "The router of each, or of all. On af_packet it is otherwise the kernel's.",
     [](Settings& s, Text text) { s.dpdk.gateways = split(text, ' '); }},
    {"ECHELON_DPDK_MTU", "576-9000", "", "The largest IP packet. Otherwise 1500, or af_packet's interface's.",
     [](Settings& s, Text text) { s.dpdk.mtu = integer(text, 576, 9000); }},
    {"ECHELON_DPDK_EAL", "arguments", "", "More arguments for DPDK's start, such as --huge-dir=/mnt/huge.",
     [](Settings& s, Text text) { s.dpdk.eal = split(text, ' '); }},
    {"ECHELON_LOG_SENDS", "0, 1", "0", "Logs every send's tag with NCCL_DEBUG=INFO. Slow.",
     [](Settings& s, Text text) { s.log_sends = integer(text, 0, 1) == 1; }},
});

template <typename Action>
auto naming_variable(const char* name, Action action) {
  try {
    return action();
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", name, error.what()));
  }
}

}  // namespace

std::span<const Setting> setting_table() { return kSettings; }

int Settings::traffic_classes() const {
  return static_cast<int>(std::max({dscp.size(), service_levels.size(), std::size_t{1}}));
}

std::string Settings::host_label() const { return host.empty() ? host_name() : host; }

Settings Settings::from_environment() {
  Settings settings;
  for (const Setting& setting : kSettings) {
    const std::string value = environment(setting.name).value_or(setting.fallback);
    if (!value.empty()) naming_variable(setting.name, [&] { setting.apply(settings, value); });
  }
  if (!settings.dscp.empty() && !settings.service_levels.empty() &&
      settings.dscp.size() != settings.service_levels.size()) {
    throw InputError("ECHELON_DSCP and ECHELON_SL must list the same number of traffic classes");
  }
  if (settings.gate.least_window > settings.gate.most_window) {
    throw InputError("ECHELON_BUDGET_MIN must not be above ECHELON_BUDGET_MAX");
  }
  if (settings.policy == Policy::fair && !environment("ECHELON_PATHS")) settings.paths = 1;
  settings.cluster_job = plain_name(settings.job.empty() ? launcher_job() : settings.job);
  settings.host = environment("NCCL_HOSTID").value_or("");
  try {
    settings.rank = launcher_rank();
  } catch (const InputError&) {  // Another program's RANK matters only to a plan, which reports it.
  }
  return settings;
}

std::string vendor_named_in(const std::string& transport) {
  constexpr std::string_view kPrefix = "plugin:";
  return lowercase(transport).starts_with(kPrefix) ? std::string(trim(transport.substr(kPrefix.size()))) : "";
}

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || trim(value).empty()) return std::nullopt;
  return std::string(trim(value));
}

std::optional<int> environment_integer(const char* name, int least, int most) {
  const auto value = environment(name);
  if (!value) return std::nullopt;
  return naming_variable(name, [&] { return integer(*value, least, most); });
}

std::optional<int> launcher_rank() {
  // Slurm comes last: torchrun and mpirun are often started by one Slurm task per host.
  for (const char* name : {"ECHELON_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"}) {
    if (const auto rank = environment_integer(name, 0, kHighestRank)) return rank;
  }
  return std::nullopt;
}

}  // namespace echelon::plugin
