#include "nccl-plugin/transport/verbs/gid_selection.h"

#include <algorithm>
#include <tuple>

namespace echelon::plugin {

Address GidEntry::address() const {
  constexpr std::array<std::uint8_t, 12> kMappedPrefix{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  const bool mapped = std::equal(kMappedPrefix.begin(), kMappedPrefix.end(), gid.begin());
  return Address::from(std::span(gid).subspan(mapped ? kMappedPrefix.size() : 0), 0);
}

std::optional<GidEntry> select_gid(const std::vector<GidEntry>& table, const GidWishes& wishes) {
  const auto allowed = [&](const GidEntry& entry) {
    // An unused entry is all zeros, or fe80:: with no interface part.
    const bool no_interface =
        std::all_of(entry.gid.begin() + 2, entry.gid.end(), [](auto octet) { return octet == 0; });
    if (no_interface) return false;
    if (wishes.index) return entry.index == *wishes.index;
    const Address address = entry.address();
    return !wishes.range || same_prefix(address.octets(), wishes.range->octets(), wishes.range_bits);
  };
  const auto merit = [&](const GidEntry& entry) {
    const Address address = entry.address();
    return std::tuple(!address.is_link_local(), entry.roce_version == wishes.roce_version,
                      entry.roce_version != 0, address.family() == wishes.family);
  };
  std::optional<GidEntry> best;
  for (const GidEntry& entry : table) {
    if (allowed(entry) && (!best || merit(entry) > merit(*best))) best = entry;
  }
  return best;
}

}  // namespace echelon::plugin
