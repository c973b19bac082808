#include "nccl-plugin/transport/packet/interface_config.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/failure.h"

namespace echelon::plugin {
namespace {

constexpr std::uint16_t kOwnUdpPort = 47910;
constexpr int kUsualMtu = 1500;
constexpr int kJumboMtu = 9000;

std::optional<Ipv4> parse_ipv4(const std::string& text) {
  in_addr address{};
  return inet_pton(AF_INET, text.c_str(), &address) == 1 ? std::optional(ntohl(address.s_addr))
                                                         : std::nullopt;
}

Route subnet_of(Ipv4 address, std::int64_t bits) {
  return {address, bits == 0 ? 0 : ~Ipv4{0} << (32 - bits)};
}

void add_gateway(const std::string& text, InterfaceConfig& interface_config) {
  if (text.empty()) return;
  const auto gateway = parse_ipv4(text);
  if (!gateway) throw InputError("ECHELON_DPDK_GATEWAY: " + quote(text) + " is not an IPv4 address");
  interface_config.routes.push_back({0, 0, *gateway});
}

void add_kernel_routes(const std::string& interface, InterfaceConfig& interface_config) {
  std::ifstream table("/proc/thread-self/net/route");
  for (std::string line; std::getline(table, line);) {
    std::istringstream fields(line);
    std::string name, skipped;
    Route route;
    fields >> name >> std::hex >> route.network >> route.gateway >> skipped >> skipped >> skipped >>
        skipped >> route.mask;
    if (fields && name == interface)
      interface_config.routes.push_back({ntohl(route.network), ntohl(route.mask), ntohl(route.gateway)});
  }
}

}  // namespace

InterfaceConfig configured_interface_config(const std::string& address, const std::string& gateway,
                                            std::optional<int> mtu) {
  const std::vector<std::string> parts = split(address, '/');
  const auto host = parts.size() == 2 ? parse_ipv4(parts[0]) : std::nullopt;
  const std::int64_t bits = host ? parse_integer(parts[1]).value_or(-1) : -1;
  if (bits < 0 || bits > 32)
    throw InputError("ECHELON_DPDK_ADDRESS: " + quote(address) + " is not an address like 10.1.0.5/24");
  InterfaceConfig interface_config{*host, kOwnUdpPort, mtu.value_or(kUsualMtu), {subnet_of(*host, bits)}};
  add_gateway(gateway, interface_config);
  return interface_config;
}

InterfaceConfig kernel_interface_config(const Interface& interface, const std::string& gateway,
                                        std::optional<int> mtu, Descriptor& reservation) {
  if (interface.address.family() != AF_INET)
    throw InputError("NCCL_SOCKET_IFNAME: DPDK needs an IPv4 address, and " + quote(interface.name) +
                     " has none");
  reservation = Descriptor(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sock_filter drop_all = BPF_STMT(BPF_RET | BPF_K, 0);
  const sock_fprog filter{1, &drop_all};
  sockaddr_in bound{};
  socklen_t size = sizeof bound;
  ifreq request{};
  interface.name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (!reservation || setsockopt(*reservation, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) != 0 ||
      bind(*reservation, interface.address.native(), interface.address.native_size()) != 0 ||
      getsockname(*reservation, reinterpret_cast<sockaddr*>(&bound), &size) != 0 ||
      ioctl(*reservation, SIOCGIFMTU, &request) != 0) {
    const int error = errno;
    throw system_failure("reserve a UDP port on " + interface.name, error);
  }
  const Ipv4 address = ntohl(bound.sin_addr.s_addr);
  InterfaceConfig interface_config{address,
                                   ntohs(bound.sin_port),
                                   std::min(mtu.value_or(kJumboMtu), request.ifr_mtu),
                                   {subnet_of(address, interface.prefix_bits)}};
  add_gateway(gateway, interface_config);
  add_kernel_routes(interface.name, interface_config);
  return interface_config;
}

}  // namespace echelon::plugin
