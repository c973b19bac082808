#include "nccl-plugin/core/handshake.h"

#include <fmt/core.h>
#include <sys/random.h>

#include <algorithm>
#include <utility>

#include "nccl-plugin/base/clock.h"
#include "nccl-plugin/base/failure.h"
#include "scheduler/plan/plan.h"

namespace echelon::plugin {
namespace {

constexpr std::size_t kMostCallers = 64;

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
    : socket_(Socket::listen(address)), peer_timeout_(peer_timeout) {
  Identity& identity = handle_.identity;
  if (getentropy(identity.token.data(), identity.token.size()) != 0)
    throw system_failure("draw a random token");
  identity.transport = transport;
  identity.address_size = static_cast<std::uint8_t>(address.octets().size());
  std::copy(address.octets().begin(), address.octets().end(), handle_.address.begin());
  handle_.port = socket_.local_address().port();
}

bool Listener::hear(Caller& caller) {
  try {
    if (!caller.socket.read_rest(bytes_of(caller.greeting), caller.read)) return false;
  } catch (const Failure&) {
    return true;  // It hung up without showing the token, so it was not the peer.
  }
  const Greeting& greeting = caller.greeting;
  if (greeting.identity.magic != handle_.identity.magic || greeting.identity.token != handle_.identity.token)
    return true;
  check_compatible(greeting.identity, handle_.identity.transport, caller.socket.peer());
  if (greeting.socket >= greeting.sockets || greeting.sockets > kMostTrafficClasses + 2 ||
      (!verified_.empty() && verified_.size() != greeting.sockets)) {
    throw protocol_violation(caller.socket.peer(), "an impossible greeting");
  }
  if (peer_timeout_) caller.socket.set_peer_timeout(*peer_timeout_);
  verified_.resize(greeting.sockets);
  verified_[greeting.socket] = std::move(caller.socket);
  return true;
}

std::optional<std::vector<Socket>> Listener::advance() {
  for (auto caller = callers_.begin(); caller != callers_.end();) {
    caller = hear(*caller) ? callers_.erase(caller) : caller + 1;
  }
  for (std::size_t i = 0; i < kMostCallers; ++i) {
    std::optional<Socket> socket = socket_.accept();
    if (!socket) break;
    Caller caller{std::move(*socket)};
    if (hear(caller)) continue;
    if (callers_.size() == kMostCallers) callers_.pop_front();
    callers_.push_back(std::move(caller));
  }
  const auto missing = [](const Socket& socket) { return socket.descriptor() < 0; };
  if (verified_.empty() || std::any_of(verified_.begin(), verified_.end(), missing)) return std::nullopt;
  return std::exchange(verified_, {});
}

}  // namespace echelon::plugin
