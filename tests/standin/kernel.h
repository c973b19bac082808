#pragma once

#include <vector>

#include "tests/standin/device_abi.h"

namespace echelon::standin {

/// Does on the CPU what NCCL's kernel would do with this argument buffer. Returns when every
/// channel has finished or the communicator is aborted.
void run_kernel(const DeviceAbi& abi, const std::vector<std::byte>& arguments);

}  // namespace echelon::standin
