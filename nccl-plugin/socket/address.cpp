#include "nccl-plugin/socket/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <array>
#include <cstring>

namespace echelon::plugin {

std::optional<Address> Address::from(const sockaddr* address) {
  if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
    return std::nullopt;
  Address copy;
  std::memcpy(&copy.storage_, address,
              address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
  return copy;
}

Address Address::from(std::span<const std::uint8_t> octets, std::uint16_t port, std::uint32_t scope) {
  Address address;
  if (octets.size() == sizeof(in_addr)) {
    address.storage_.v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&address.storage_.v4.sin_addr, octets.data(), sizeof(in_addr));
  } else {
    address.storage_.v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_scope_id = scope};
    std::memcpy(&address.storage_.v6.sin6_addr, octets.data(), sizeof(in6_addr));
  }
  return address;
}

std::optional<Address> Address::resolve(const std::string& host, std::uint16_t port) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) return std::nullopt;
  std::optional<Address> best;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    if (!best || (best->family() != AF_INET && entry->ai_family == AF_INET)) best = from(entry->ai_addr);
  }
  freeaddrinfo(found);
  return best;
}

std::span<const std::uint8_t> Address::octets() const {
  if (family() == AF_INET6) return storage_.v6.sin6_addr.s6_addr;
  return {reinterpret_cast<const std::uint8_t*>(&storage_.v4.sin_addr), sizeof(in_addr)};
}

std::uint16_t Address::port() const {
  return ntohs(family() == AF_INET ? storage_.v4.sin_port : storage_.v6.sin6_port);
}

bool Address::is_link_local() const {
  return family() == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&storage_.v6.sin6_addr);
}

std::string Address::host() const {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(family(), octets().data(), text.data(), text.size()) != nullptr ? text.data() : "unknown";
}

std::string Address::to_string() const {
  return (family() == AF_INET6 ? "[" + host() + "]" : host()) + ":" + std::to_string(port());
}

bool same_prefix(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b, int bits) {
  if (a.size() != b.size()) return false;
  for (std::size_t i = 0; i < a.size() && bits > 0; ++i, bits -= 8) {
    if (((a[i] ^ b[i]) >> (bits >= 8 ? 0 : 8 - bits)) != 0) return false;
  }
  return true;
}

}  // namespace echelon::plugin
