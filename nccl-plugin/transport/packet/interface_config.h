#pragma once

#include "base/descriptor.h"
#include "nccl-plugin/socket/interfaces.h"
#include "nccl-plugin/transport/packet/neighbours.h"

namespace echelon::plugin {

/// For a device that DPDK has to itself. `gateway` may be empty. Throws InputError that names the variable.
InterfaceConfig configured_interface_config(const std::string& address, const std::string& gateway,
                                            std::optional<int> mtu);

/// For a port that shares an interface with the kernel, and with it the address, the MTU and the routes.
/// `reservation` keeps the UDP port ours, and keeps the kernel from refusing our packets.
InterfaceConfig kernel_interface_config(const Interface& interface, const std::string& gateway,
                                        std::optional<int> mtu, Descriptor& reservation);

}  // namespace echelon::plugin
