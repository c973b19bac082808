#pragma once

#include "nccl-plugin/socket/interfaces.h"
#include "nccl-plugin/transport/transport.h"

namespace echelon::plugin {

/// One of the kernel's network interfaces, as the device with that index.
Device device_of(const Interface& interface, int index);

}  // namespace echelon::plugin
