#pragma once

#include <map>
#include <string>

#include "tests/standin/device_abi.h"

namespace echelon::standin {

constexpr int kCudaNotSupported = 801;

/// Host versions of the CUDA runtime calls that NCCL makes, by name. A process uses one device, its
/// memory is host memory, and a cudaStream_t is a Stream*. `abi` must outlive all launches.
std::map<std::string, void*> cuda_replacements(const DeviceAbi& abi, int runtime_major_version);

}  // namespace echelon::standin
