#pragma once

// How two ends find and verify each other over TCP, without blocking.

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/socket/greeted_listener.h"
#include "nccl-plugin/transport/transport.h"

namespace echelon::plugin {

/// Raised whenever any record on any wire changes.
constexpr std::uint16_t kWireVersion = 8;

/// Opens both a handle and a greeting. Every wire version keeps this layout, so that any two can
/// tell each other that they differ.
struct Identity {
  std::array<char, 4> magic{'E', 'c', 'h', 'L'};
  std::uint16_t wire_version = kWireVersion;
  TransportId transport{};
  std::array<std::uint8_t, 14> token{};  ///< Random, and known only to the handle's holder.
  std::uint8_t address_size = 0;         ///< In a handle.
};

/// What NCCL carries from the listener to the connecting end.
struct Handle {
  Identity identity;
  std::uint16_t port = 0;
  std::array<std::uint8_t, 16> address{};
  /// NCCL's own transports keep pointers here. Should one be given this handle, it must find none.
  std::array<std::uint8_t, 80> zeros{};
  std::uint64_t attempt = 0;  ///< The connecting end's note to itself, between retries.
};
static_assert(sizeof(Handle) == abi::kHandleBytes && offsetof(Handle, zeros) == 40);

struct Greeting {
  Identity identity;
  std::uint8_t socket = 0;
  std::uint8_t sockets = 0;
};

class Dialer {
 public:
  /// Throws if the handle is not Echelon's. `scope` completes a link-local address.
  Dialer(const Handle& handle, TransportId transport, int sockets, std::uint32_t scope,
         const Settings& settings);
  /// The sockets, once each has greeted the listener. Failed calls are repeated for the longest silence.
  std::optional<std::vector<Socket>> advance();
  const std::string& peer() const { return peer_; }

 private:
  struct Line {
    Socket socket;
    std::size_t written = 0;
    Nanoseconds redial_at{0};
  };

  bool greet(std::size_t index);

  Identity theirs_;
  TransportId transport_;
  const Settings& settings_;
  Nanoseconds began_;
  Address address_;
  std::string peer_;
  std::vector<Line> lines_;
};

/// Callers that lack the token are dropped.
class Listener {
 public:
  Listener(const Address& address, TransportId transport, std::optional<Seconds> peer_timeout);
  const Handle& handle() const { return handle_; }
  /// The peer's sockets, once all have arrived.
  std::optional<std::vector<Socket>> advance();

 private:
  void verify(Socket& socket, const Greeting& greeting);

  GreetedListener<Greeting> calls_;
  Handle handle_;
  std::optional<Seconds> peer_timeout_;

  std::vector<Socket> verified_;
};

}  // namespace echelon::plugin
