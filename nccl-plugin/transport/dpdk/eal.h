#pragma once

#include <stdexcept>
#include <string>

#include "nccl-plugin/transport/packet/frame_port.h"

namespace echelon::plugin {

/// Starts DPDK unless it runs already. No thread of the host's is pinned, and no device is taken.
void start_eal(const PortRequest& request);

/// With what DPDK has logged since the last one. `code` is a negative errno.
std::runtime_error dpdk_error(const std::string& action, int code);

}  // namespace echelon::plugin
