// A libnvidia-ml.so.1 for the GPUs of gpu.h, whose NVLinks are left to a topology file. Their power follows
// their clocks. It notes each change of one in the file that STANDIN_NVML_LOG names, and refuses changes if
// there is none. STANDIN_PROCESS names a process that computes on all of them.

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "tests/standin/gpu.h"

namespace {

constexpr int kNotSupported = 3;
constexpr int kNoPermission = 4;
constexpr int kNotFound = 6;
constexpr unsigned kHighestMhz = 1400;
std::array<char, 256> devices;  // A handle is the address of one.
std::array<std::atomic<unsigned>, 256> mhz_taken_off;

int index_of(void* device) { return static_cast<int>(static_cast<char*>(device) - devices.data()); }
unsigned clock_of(void* device) { return kHighestMhz - mhz_taken_off.at(index_of(device)); }

int set_clock(void* device, const char* change, unsigned mhz) {
  const char* log = std::getenv("STANDIN_NVML_LOG");
  std::FILE* file = log != nullptr ? std::fopen(log, "a") : nullptr;
  if (file == nullptr) return kNoPermission;
  mhz_taken_off.at(index_of(device)) = kHighestMhz - mhz;
  std::fprintf(file, "%s %d %u\n", change, index_of(device), mhz);
  return std::fclose(file);
}

int answer(unsigned* where, unsigned value) {
  *where = value;
  return 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() { return 0; }
int nvmlInit() { return 0; }
int nvmlShutdown() { return 0; }
const char* nvmlErrorString(int) { return "not supported by the stand-in GPU"; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = echelon::standin::gpu_count();
  return 0;
}

int nvmlDeviceGetHandleByIndex(unsigned index, void** device) {
  *device = &devices.at(index);
  return 0;
}

int nvmlDeviceGetHandleByPciBusId(const char* address, void** device) {
  const long gpu = std::strtol(std::strchr(address, ':') + 1, nullptr, 16) - echelon::standin::kFirstGpuBus;
  if (gpu < 0 || gpu >= echelon::standin::gpu_count()) return kNotFound;
  return nvmlDeviceGetHandleByIndex(gpu, device);
}

int nvmlDeviceGetIndex(void* device, unsigned* index) { return answer(index, index_of(device)); }

int nvmlDeviceGetUUID(void* device, char* uuid, unsigned size) {
  return std::snprintf(uuid, size, "GPU-00112233-4455-6677-8899-aabbccddee%02x", index_of(device)) < 0 ? 1
                                                                                                       : 0;
}

int nvmlDeviceGetComputeRunningProcesses(void*, unsigned* count, unsigned* first_id) {
  *first_id = echelon::standin::setting("STANDIN_PROCESS", 0);
  return answer(count, *first_id != 0 ? 1 : 0);
}

int nvmlDeviceGetCudaComputeCapability(void*, int* major, int* minor) {
  *major = 8;
  *minor = 0;
  return 0;
}

int nvmlDeviceGetP2PStatus(void*, void*, int, int* status) {
  *status = 0;
  return 0;
}

int nvmlDeviceGetCurrPcieLinkGeneration(void*, unsigned* generation) {
  *generation = 4;
  return 0;
}

int nvmlDeviceGetCurrPcieLinkWidth(void*, unsigned* lanes) {
  *lanes = 16;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  return nvmlDeviceGetHandleByIndex(index, device);
}
int nvmlDeviceGetTemperature(void*, unsigned, unsigned* celsius) { return answer(celsius, 71); }
int nvmlDeviceGetMaxClockInfo(void*, unsigned, unsigned* mhz) { return answer(mhz, kHighestMhz); }
int nvmlDeviceGetClockInfo(void* device, unsigned kind, unsigned* mhz) {
  return answer(mhz, kind == 1 ? clock_of(device) : 1593);
}
int nvmlDeviceSetGpuLockedClocks(void* device, unsigned, unsigned most) {
  return set_clock(device, "limit", most);
}
int nvmlDeviceResetGpuLockedClocks(void* device) { return set_clock(device, "reset", kHighestMhz); }

int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) {
  const double share = 1.0 * clock_of(device) / kHighestMhz;
  return answer(milliwatts, static_cast<unsigned>(100'000 + 300'000 * share * share));
}

int nvmlDeviceGetNvLinkState() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo() { return kNotSupported; }
int nvmlDeviceGetNvLinkCapability() { return kNotSupported; }
int nvmlDeviceGetFieldValues() { return kNotSupported; }
int nvmlDeviceGetPciInfo_v3() { return kNotSupported; }
int nvmlDeviceGetPciInfoExt() { return kNotSupported; }
int nvmlDeviceGetPcieLinkMaxSpeed() { return kNotSupported; }
}
#pragma GCC visibility pop
