#include "nccl-plugin/socket/interfaces.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <memory>

#include "base/text.h"
#include "nccl-plugin/base/failure.h"
#include "nccl-plugin/base/name_filter.h"
#include "nccl-plugin/base/settings.h"

namespace echelon::plugin {
namespace {

std::vector<Interface> running_interfaces() {
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) throw system_failure("list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(list, freeifaddrs);
  std::vector<Interface> interfaces;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const auto address = Address::from(entry->ifa_addr);
    if (!address || (entry->ifa_flags & IFF_RUNNING) == 0) continue;
    Interface& interface = interfaces.emplace_back(Interface{entry->ifa_name, *address});
    if (const auto mask = Address::from(entry->ifa_netmask)) {
      for (const std::uint8_t octet : mask->octets()) interface.prefix_bits += std::popcount(octet);
    }
  }
  return interfaces;
}

InterfaceWishes wishes_from_environment() {
  InterfaceWishes wishes{.names = environment("NCCL_SOCKET_IFNAME").value_or("")};
  const auto family = environment("NCCL_SOCKET_FAMILY");
  wishes.family = family == "AF_INET" ? AF_INET : family == "AF_INET6" ? AF_INET6 : AF_UNSPEC;
  if (const auto root = environment("NCCL_COMM_ID"); root && wishes.names.empty()) {
    std::string host = root->substr(0, root->rfind(':'));
    std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
    wishes.root_host = Address::resolve(host, 0);
  }
  return wishes;
}

template <typename Test>
std::vector<Interface> matching(const std::vector<Interface>& present, int family, const Test& test) {
  std::vector<Interface> chosen;
  for (const Interface& interface : present) {
    if ((family != AF_UNSPEC && interface.address.family() != family) || !test(interface)) continue;
    const auto earlier = std::find_if(chosen.begin(), chosen.end(),
                                      [&](const Interface& other) { return other.name == interface.name; });
    if (earlier == chosen.end()) {
      chosen.push_back(interface);
    } else if (earlier->address.is_link_local()) {
      *earlier = interface;
    }
  }
  return chosen;
}

}  // namespace

std::vector<Interface> choose_interfaces(const std::vector<Interface>& present,
                                         const InterfaceWishes& wishes) {
  const auto named = [&](const std::string& names) {
    return matching(present, wishes.family, [filter = NameFilter(names)](const Interface& interface) {
      return filter.accepts(interface.name);
    });
  };
  if (!wishes.names.empty()) return named(wishes.names);
  std::vector<Interface> chosen = named("ib");
  if (chosen.empty() && wishes.root_host) {
    chosen = matching(present, wishes.family, [&](const Interface& interface) {
      return same_prefix(interface.address.octets(), wishes.root_host->octets(), interface.prefix_bits);
    });
  }
  for (const char* names : {"^docker,lo,virbr", "docker", "lo", "virbr"}) {
    if (chosen.empty()) chosen = named(names);
  }
  return chosen;
}

std::vector<Interface> socket_interfaces() {
  const std::vector<Interface> present = running_interfaces();
  const InterfaceWishes wishes = wishes_from_environment();
  std::vector<Interface> chosen = choose_interfaces(present, wishes);
  if (!chosen.empty()) return chosen;
  std::vector<std::string> names;
  for (const Interface& interface : choose_interfaces(present, {.names = "^"}))
    names.push_back(interface.name);
  throw Failure(abi::Result::invalid_usage,
                "no running interface matches NCCL_SOCKET_IFNAME=" + quote(wishes.names) +
                    " and NCCL_SOCKET_FAMILY; " + suggest(wishes.names, names));
}

}  // namespace echelon::plugin
