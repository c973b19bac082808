#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace echelon::plugin {

/// An IPv4 or IPv6 address and port.
class Address {
 public:
  Address() = default;
  /// Absent for other families.
  static std::optional<Address> from(const sockaddr* address);
  /// `octets` has 4 or 16 entries.
  static Address from(std::span<const std::uint8_t> octets, std::uint16_t port, std::uint32_t scope = 0);
  /// Looks a host name up, which may block. Prefers IPv4.
  static std::optional<Address> resolve(const std::string& host, std::uint16_t port);

  int family() const { return storage_.any.sa_family; }
  std::span<const std::uint8_t> octets() const;
  std::uint16_t port() const;
  std::uint32_t scope() const { return family() == AF_INET6 ? storage_.v6.sin6_scope_id : 0; }
  bool is_link_local() const;

  const sockaddr* native() const { return &storage_.any; }
  socklen_t native_size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6); }

  std::string host() const;
  std::string to_string() const;

 private:
  union {
    sockaddr_in6 v6;
    sockaddr_in v4;
    sockaddr any;
  } storage_{};
};

/// Whether the first `bits` bits of two equally long addresses agree.
bool same_prefix(std::span<const std::uint8_t> a, std::span<const std::uint8_t> b, int bits);

}  // namespace echelon::plugin
