#include "power/nvml/nvml.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdint>
#include <functional>

#include "base/input_error.h"

namespace echelon {
namespace {

// The numbers of NVML's interface.
constexpr int kFunctionNotFound = 13;
constexpr unsigned kSmClock = 1;
constexpr unsigned kMemoryClock = 2;
constexpr unsigned kMemoryTemperature = 82;
constexpr unsigned kNvlinkSentKib = 140;
constexpr unsigned kNvlinkReceivedKib = 141;
constexpr unsigned kMeanPower = 185;
constexpr unsigned kPresentPower = 186;
constexpr unsigned kPcieSentBytes = 197;
constexpr unsigned kPcieReceivedBytes = 198;
constexpr unsigned kOfTheMemory = 2;
constexpr unsigned kAllLinks = UINT_MAX;

struct FieldValue {
  enum Type : unsigned { kDouble, kUnsigned, kUnsignedLong, kUnsignedLongLong, kLongLong, kInt };

  unsigned id;
  unsigned scope;
  std::int64_t time;
  std::int64_t latency;
  Type type;
  int status;
  union {
    double real;
    unsigned narrow;
    std::int64_t wide;
  };
};

struct ProcessInfo {
  unsigned id;
  std::uint64_t memory;
};

Nvml::Reading from_milliwatts(Nvml::Reading reading) {
  return reading ? Nvml::Reading(*reading / 1000) : reading;
}

}  // namespace

template <typename... Arguments>
int Nvml::call(const char* function, Arguments... arguments) const {
  void* const address = dlsym(library_, function);
  return address != nullptr ? reinterpret_cast<int (*)(Arguments...)>(address)(arguments...)
                            : kFunctionNotFound;
}

template <typename... Arguments>
Nvml::Reading Nvml::number(const char* function, Arguments... arguments) const {
  unsigned value = 0;
  return call(function, arguments..., &value) == 0 ? Reading(value) : std::nullopt;
}

Nvml::Nvml() : library_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NODELETE)) {
  if (library_ == nullptr)
    throw InputError("this host has no libnvidia-ml.so.1, which comes with NVIDIA's driver");
  if (const auto cause = complaint(call("nvmlInit_v2"))) throw InputError("NVML does not start: " + *cause);
  devices_.resize(static_cast<std::size_t>(number("nvmlDeviceGetCount_v2").value_or(0)));
  for (unsigned index = 0; index < devices_.size(); ++index) {
    std::array<char, 96> uuid{};
    const bool answers = call("nvmlDeviceGetHandleByIndex_v2", index, &devices_[index]) == 0 &&
                         call("nvmlDeviceGetUUID", devices_[index], uuid.data(), unsigned{uuid.size()}) == 0;
    uuids_.emplace_back(answers ? uuid.data() : "");
  }
  if (devices_.empty()) throw InputError("NVML finds no GPU on this host");
}

Nvml::~Nvml() { call("nvmlShutdown"); }

std::optional<std::string> Nvml::complaint(int status) const {
  if (status == 0) return std::nullopt;
  void* const describe = dlsym(library_, "nvmlErrorString");
  return describe != nullptr ? reinterpret_cast<const char* (*)(int)>(describe)(status)
                             : std::to_string(status);
}

Nvml::Reading Nvml::field(void* device, unsigned id, unsigned scope) const {
  FieldValue value{id, scope};
  if (call("nvmlDeviceGetFieldValues", device, 1, &value) != 0 || value.status != 0) return std::nullopt;
  if (value.type == FieldValue::kDouble) return value.real;
  return value.type == FieldValue::kUnsigned || value.type >= FieldValue::kInt
             ? value.narrow
             : static_cast<double>(value.wide);
}

Nvml::Reading Nvml::utilisation(void* device, std::size_t which) const {
  std::array<unsigned, 2> percents{};
  return call("nvmlDeviceGetUtilizationRates", device, percents.data()) == 0 ? Reading(percents[which])
                                                                             : std::nullopt;
}

const std::vector<Nvml::Metric>& Nvml::metrics() {
  using Of = const Nvml&;
  static const std::vector<Metric> all = {
      {"gpu_power",
       [](Of nvml, void* gpu) {
         const Reading present = nvml.field(gpu, kPresentPower);
         return from_milliwatts(present ? present : nvml.number("nvmlDeviceGetPowerUsage", gpu));
       }},
      {"mem_power",
       [](Of nvml, void* gpu) { return from_milliwatts(nvml.field(gpu, kMeanPower, kOfTheMemory)); }},
      {"gpu_thermal", [](Of nvml, void* gpu) { return nvml.number("nvmlDeviceGetTemperature", gpu, 0U); }},
      {"mem_thermal", [](Of nvml, void* gpu) { return nvml.field(gpu, kMemoryTemperature); }},
      {"gpu_util", [](Of nvml, void* gpu) { return nvml.utilisation(gpu, 0); }},
      {"mem_util", [](Of nvml, void* gpu) { return nvml.utilisation(gpu, 1); }},
      {"sm_clock", [](Of nvml, void* gpu) { return nvml.number("nvmlDeviceGetClockInfo", gpu, kSmClock); }},
      {"mem_clock",
       [](Of nvml, void* gpu) { return nvml.number("nvmlDeviceGetClockInfo", gpu, kMemoryClock); }},
      {"pcie_tx_bytes", [](Of nvml, void* gpu) { return nvml.field(gpu, kPcieSentBytes); }},
      {"pcie_rx_bytes", [](Of nvml, void* gpu) { return nvml.field(gpu, kPcieReceivedBytes); }},
      {"pcie_tx_throughput",
       [](Of nvml, void* gpu) { return nvml.number("nvmlDeviceGetPcieThroughput", gpu, 0U); }},
      {"pcie_rx_throughput",
       [](Of nvml, void* gpu) { return nvml.number("nvmlDeviceGetPcieThroughput", gpu, 1U); }},
      {"nvlink_tx_throughput", [](Of nvml, void* gpu) { return nvml.field(gpu, kNvlinkSentKib, kAllLinks); }},
      {"nvlink_rx_throughput",
       [](Of nvml, void* gpu) { return nvml.field(gpu, kNvlinkReceivedKib, kAllLinks); }}};
  return all;
}

std::optional<int> Nvml::number_of(const std::string& uuid) const {
  const auto found = std::ranges::find(uuids_, uuid);
  return found != uuids_.end() && !uuid.empty() ? std::optional<int>(found - uuids_.begin()) : std::nullopt;
}

std::vector<unsigned> Nvml::processes(int gpu) const {
  std::array<ProcessInfo, 1024> found{};
  unsigned count = found.size();
  if (call("nvmlDeviceGetComputeRunningProcesses", devices_[gpu], &count, found.data()) != 0) return {};
  std::vector<unsigned> ids(count);
  std::transform(found.begin(), found.begin() + count, ids.begin(), std::mem_fn(&ProcessInfo::id));
  return ids;
}

Nvml::Reading Nvml::watts(int gpu) const {
  return from_milliwatts(number("nvmlDeviceGetPowerUsage", devices_[gpu]));
}

Nvml::Reading Nvml::highest_clock_mhz(int gpu) const {
  return number("nvmlDeviceGetMaxClockInfo", devices_[gpu], kSmClock);
}

std::optional<std::string> Nvml::limit_clock(int gpu, unsigned mhz) const {
  return complaint(call("nvmlDeviceSetGpuLockedClocks", devices_[gpu], 0U, mhz));
}

std::optional<std::string> Nvml::release_clock(int gpu) const {
  return complaint(call("nvmlDeviceResetGpuLockedClocks", devices_[gpu]));
}

}  // namespace echelon
