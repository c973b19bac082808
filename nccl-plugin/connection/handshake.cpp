#include "nccl-plugin/connection/handshake.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/clock.h"
#include "nccl-plugin/base/failure.h"
#include "scheduler/plan/plan.h"

namespace echelon::plugin {
namespace {

void check_compatible(const Identity& theirs, TransportId ours, const std::string& peer) {
  if (theirs.wire_version != kWireVersion) {
    throw Failure(
        abi::Result::invalid_usage,
        fmt::format("wire version mismatch: peer {} speaks version {} and this host version {}; install the "
                    "same Echelon release on every host",
                    peer, theirs.wire_version, kWireVersion));
  }
  if (theirs.transport != ours) {
    throw Failure(
        abi::Result::invalid_usage,
        fmt::format("transport mismatch: peer {} uses {} and this host {}; set ECHELON_TRANSPORT alike on "
                    "every host",
                    peer, name_of(theirs.transport), name_of(ours)));
  }
}

}  // namespace

Dialer::Dialer(const Handle& handle, TransportId transport, int sockets, std::uint32_t scope,
               const Settings& settings)
    : theirs_(handle.identity), transport_(transport), settings_(settings), began_(now()), lines_(sockets) {
  if (theirs_.magic != Identity().magic || (theirs_.address_size != 4 && theirs_.address_size != 16)) {
    throw Failure(
        abi::Result::invalid_usage,
        "the peer is not using Echelon; install the plugin and set NCCL_NET_PLUGIN=echelon on every host, "
        "with NCCL_NET=Echelon to make a host that lacks it fail at once");
  }
  address_ = Address::from({handle.address.data(), theirs_.address_size}, handle.port, scope);
  peer_ = address_.to_string();
}

bool Dialer::greet(std::size_t index) {
  constexpr Nanoseconds kRedialDelay = std::chrono::milliseconds(200);
  Line& line = lines_[index];
  if (now() < line.redial_at) return false;
  try {
    if (line.socket.descriptor() < 0) {
      line.socket = Socket::connect(address_);
      if (settings_.peer_timeout) line.socket.set_peer_timeout(*settings_.peer_timeout);
    }
    Greeting greeting{{.transport = transport_, .token = theirs_.token},
                      static_cast<std::uint8_t>(index),
                      static_cast<std::uint8_t>(lines_.size())};
    return line.socket.write_rest(bytes_of(greeting), line.written);
  } catch (const Failure& failure) {
    // While a large job starts, neighbour lookups and accept queues can fail for a moment.
    if (failure.result() != abi::Result::remote_error || now() - began_ > settings_.longest_silence()) throw;
    line = {.redial_at = now() + kRedialDelay};
    return false;
  }
}

std::optional<std::vector<Socket>> Dialer::advance() {
  bool greeted = true;
  for (std::size_t i = 0; i < lines_.size(); ++i) greeted = greet(i) && greeted;
  if (!greeted) return std::nullopt;
  // Checked only now, so that the listener learns of a mismatch too instead of waiting.
  check_compatible(theirs_, transport_, peer_);
  std::vector<Socket> sockets;
  sockets.reserve(lines_.size());
  for (Line& line : lines_) sockets.push_back(std::move(line.socket));
  return sockets;
}

Listener::Listener(const Address& address, TransportId transport, std::optional<Seconds> peer_timeout)
    : calls_(address), peer_timeout_(peer_timeout) {
  Identity& identity = handle_.identity;
  draw_token(identity.token);
  identity.transport = transport;
  identity.address_size = static_cast<std::uint8_t>(address.octets().size());
  std::copy(address.octets().begin(), address.octets().end(), handle_.address.begin());
  handle_.port = calls_.port();
}

void Listener::verify(Socket& socket, const Greeting& greeting) {
  if (greeting.identity.magic != handle_.identity.magic || greeting.identity.token != handle_.identity.token)
    return;
  check_compatible(greeting.identity, handle_.identity.transport, socket.peer());
  if (greeting.socket >= greeting.sockets || greeting.sockets > kMostTrafficClasses ||
      (!verified_.empty() && verified_.size() != greeting.sockets)) {
    throw protocol_violation(socket.peer(), "an impossible greeting");
  }
  if (peer_timeout_) socket.set_peer_timeout(*peer_timeout_);
  verified_.resize(greeting.sockets);
  verified_[greeting.socket] = std::move(socket);
}

std::optional<std::vector<Socket>> Listener::advance() {
  calls_.poll([&](auto& call) { verify(call.socket, call.greeting); });
  const auto missing = [](const Socket& socket) { return socket.descriptor() < 0; };
  if (verified_.empty() || std::any_of(verified_.begin(), verified_.end(), missing)) return std::nullopt;
  return std::exchange(verified_, {});
}

}  // namespace echelon::plugin
