#pragma once

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/transport/transport.h"

namespace echelon::plugin {

/// One socket per traffic class, on the interfaces that NCCL_SOCKET_IFNAME selects.
std::unique_ptr<Transport> make_tcp_transport(const Settings& settings);

}  // namespace echelon::plugin
