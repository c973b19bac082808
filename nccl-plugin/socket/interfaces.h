#pragma once

#include <string>
#include <vector>

#include "nccl-plugin/socket/address.h"

namespace echelon::plugin {

struct Interface {
  std::string name;
  Address address;
  int prefix_bits = 0;
};

struct InterfaceWishes {
  std::string names;                 ///< NCCL_SOCKET_IFNAME.
  int family = AF_UNSPEC;            ///< NCCL_SOCKET_FAMILY.
  std::optional<Address> root_host;  ///< NCCL_COMM_ID.
};

/// Chooses as NCCL does, one address an interface. With no names: those starting with "ib", else
/// those on the root's subnet, else any but Docker's, loopback and libvirt's, else those in turn.
std::vector<Interface> choose_interfaces(const std::vector<Interface>& present,
                                         const InterfaceWishes& wishes);

/// choose_interfaces() on this host and its environment. Throws when none is left.
std::vector<Interface> socket_interfaces();

}  // namespace echelon::plugin
