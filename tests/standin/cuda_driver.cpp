// A libcuda.so.1 with the two calls that the plugin makes. A process has a context only if STANDIN_GPU is
// set, and knows that GPU as device 0, as in a container.

#include <cstring>

#include "tests/standin/gpu.h"

#pragma GCC visibility push(default)
extern "C" {

int cuCtxGetDevice(int* device) {
  constexpr int kInvalidContext = 201;
  if (std::getenv("STANDIN_GPU") == nullptr) return kInvalidContext;
  *device = 0;
  return 0;
}

int cuDeviceGetUuid_v2(void* uuid, int device) {
  constexpr int kInvalidDevice = 101;
  if (device != 0) return kInvalidDevice;
  const auto bytes = echelon::standin::uuid_of(echelon::standin::own_gpu());
  std::memcpy(uuid, bytes.data(), bytes.size());
  return 0;
}
}
#pragma GCC visibility pop
