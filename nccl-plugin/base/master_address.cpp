#include "nccl-plugin/base/master_address.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>
#include <tuple>

#include "nccl-plugin/base/name_filter.h"

namespace echelon::plugin {
namespace {

std::string numeric(int family, const void* octets) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(family, octets, text.data(), text.size());
  const std::string address = text.data();
  // A socket for both families shows IPv4 addresses as ::ffff:10.0.0.1.
  return address.find('.') != std::string::npos ? address.substr(address.rfind(':') + 1) : address;
}

std::string numeric(const sockaddr* address) {
  if (address->sa_family == AF_INET)
    return numeric(AF_INET, &reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  return numeric(AF_INET6, &reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
}

/// /proc/net/tcp gives ADDRESS:PORT in hexadecimal, with the address as 32-bit words in the host's order.
std::string address_in(const std::string& endpoint) {
  constexpr std::size_t kDigits = 8;
  std::array<std::uint32_t, 4> words{};
  const std::size_t count = std::min(endpoint.find(':') / kDigits, words.size());
  for (std::size_t word = 0; word < count && word * kDigits < endpoint.size(); ++word)
    words.at(word) = std::strtoul(endpoint.substr(word * kDigits, kDigits).c_str(), nullptr, 16);
  return numeric(count == 1 ? AF_INET : AF_INET6, words.data());
}

std::optional<std::string> preferred(const std::set<std::string>& addresses) {
  const auto rank_of = [](const std::string& address) {
    return std::tuple(address.find(':') != std::string::npos, is_loopback(address));
  };
  std::optional<std::string> best;
  for (const std::string& address : addresses) {
    if (!best || rank_of(address) < rank_of(*best)) best = address;
  }
  return best;
}

}  // namespace

std::optional<std::string> address_of_host(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &hints, &found) != 0) return std::nullopt;
  std::set<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next)
    addresses.insert(numeric(entry->ai_addr));
  freeaddrinfo(found);
  return preferred(addresses);
}

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "0.0.0.0" || address == "::1" || address == "::";
}

std::optional<std::string> address_called_at(int port) {
  constexpr std::string_view kEstablished = "01";
  std::set<std::string> addresses;
  for (const char* file : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream table(file);
    std::string row, local, remote, state;
    while (table.ignore(std::numeric_limits<std::streamsize>::max(), '\n') >> row >> local >> remote >>
           state) {
      if (state != kEstablished || std::strtol(&local[local.find(':') + 1], nullptr, 16) != port) continue;
      const std::string own = address_in(local);
      if (!is_loopback(own) && own != address_in(remote)) addresses.insert(own);
    }
  }
  return preferred(addresses);
}

std::optional<std::string> outward_address() {
  const NameFilter leads_elsewhere("^docker,virbr");
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return std::nullopt;
  std::optional<std::string> first;
  for (const ifaddrs* entry = list; entry != nullptr && !first; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == AF_INET &&
        (entry->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING &&
        leads_elsewhere.accepts(entry->ifa_name))
      first = numeric(entry->ifa_addr);
  }
  freeifaddrs(list);
  return first;
}

}  // namespace echelon::plugin
