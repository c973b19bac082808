#pragma once

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/transport/transport.h"

namespace echelon::plugin {

/// Our own protocol over UDP, on one DPDK port. It loads DPDK, which then stays.
std::unique_ptr<Transport> make_packet_transport(const Settings& settings);

}  // namespace echelon::plugin
