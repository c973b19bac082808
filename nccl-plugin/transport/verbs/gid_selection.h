#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "nccl-plugin/socket/address.h"

namespace echelon::plugin {

struct GidEntry {
  int index = 0;
  std::array<std::uint8_t, 16> gid{};
  int roce_version = 0;  ///< 0 where it cannot be read.

  /// IPv4 for a mapped GID.
  Address address() const;
  /// On InfiniBand: the subnet's number, and the LID by which routers reach the port, or 0.
  std::uint16_t subnet() const { return gid[6] << 8 | gid[7]; }
  std::uint16_t floating_lid() const { return gid[4] << 8 | gid[5]; }
};

struct GidWishes {
  std::optional<int> index;
  int family = AF_INET;
  int roce_version = 2;
  std::optional<Address> range;
  int range_bits = 0;
};

/// Chooses a RoCE port's GID from the entries that could be read, which need not be consecutive.
///
/// A wished index or range is binding. Otherwise a routable address counts most, then the RoCE
/// version, then the family; so a link-local entry is taken only when there is nothing else.
std::optional<GidEntry> select_gid(const std::vector<GidEntry>& table, const GidWishes& wishes);

}  // namespace echelon::plugin
