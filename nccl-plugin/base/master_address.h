// Finds the address by which a job's other hosts know rank 0's. All addresses are numeric text.
#pragma once

#include <optional>
#include <string>

namespace echelon::plugin {

/// One of a name's addresses, whatever order they come in: IPv4 if possible. The look-up may block.
std::optional<std::string> address_of_host(const std::string& host);
/// Whether it means the host that uses it, as 127.0.1.1 and 0.0.0.0 do.
bool is_loopback(const std::string& address);
/// The address of this host at which another host has a TCP connection to that port.
std::optional<std::string> address_called_at(int port);
/// That of this host's first interface which leads elsewhere.
std::optional<std::string> outward_address();

}  // namespace echelon::plugin
