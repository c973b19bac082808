#include "nccl-plugin/core/network.h"

#include <fmt/core.h>

#include <cstring>

#include "scheduler/base/text.h"

namespace echelon::plugin {

Network::Network(std::unique_ptr<Transport> transport, const Settings& settings, Tagger& tagger)
    : transport_(std::move(transport)), settings_(settings), tagger_(tagger), nics_(settings) {}

const Device& Network::device(int index) const {
  if (index < 0 || index >= device_count()) {
    throw Failure(abi::Result::invalid_argument, fmt::format("there is no device {}", index));
  }
  return transport_->devices()[index];
}

std::string Network::summary() const {
  std::vector<std::string> devices;
  for (const Device& device : transport_->devices()) devices.push_back(device.summary);
  return fmt::format("transport {} through host memory; devices {}; {}", name_of(transport_->id()),
                     join(devices), nics_.summary());
}

std::unique_ptr<Acceptor> Network::listen(int device, void* handle) {
  drop_abandoned(nullptr);
  auto acceptor = std::make_unique<Acceptor>(*this, device);
  std::memcpy(handle, &acceptor->handle(), sizeof(Handle));
  return acceptor;
}

std::unique_ptr<Sender> Network::connect(int index, void* handle_buffer, const abi::NetConfig* config) {
  Handle handle;  // Copied, as NCCL's buffer need not be aligned.
  std::memcpy(&handle, handle_buffer, sizeof handle);

  std::unique_ptr<Attempt> attempt;
  if (const std::lock_guard lock(mutex_); auto earlier = attempts_.extract(handle.attempt)) {
    attempt = std::move(earlier.mapped());
  }
  if (!attempt) {
    attempt = std::make_unique<Attempt>(
        Attempt{Dialer(handle, transport_->id(), transport_->sockets_per_connection(),
                       device(index).listen_address.scope(), settings_.peer_timeout),
                now(), config});
  }
  if (!attempt->wire) {
    if (auto sockets = attempt->dialer.advance()) {
      attempt->wire =
          transport_->open_send(index, std::move(*sockets), config != nullptr ? config->traffic_class : -1);
    }
  }
  if (attempt->wire && attempt->wire->establish()) {
    return std::make_unique<Sender>(std::move(attempt->wire), nics_.of(device(index)), tagger_, settings_);
  }
  check_deadline(attempt->began, "peer " + attempt->dialer.peer() + " did not answer");

  const std::lock_guard lock(mutex_);
  handle.attempt = ++last_attempt_;
  attempts_[handle.attempt] = std::move(attempt);
  std::memcpy(handle_buffer, &handle, sizeof handle);
  return nullptr;
}

void Network::drop_abandoned(const abi::NetConfig* config) {
  const std::lock_guard lock(mutex_);
  std::erase_if(attempts_, [&](const auto& entry) {
    const Attempt& attempt = *entry.second;
    return (config != nullptr && attempt.config == config) ||
           now() - attempt.began > 2 * settings_.connect_timeout;
  });
}

void Network::check_deadline(Nanoseconds began, const std::string& what) const {
  if (now() - began < settings_.connect_timeout) return;
  throw Failure(
      abi::Result::remote_error,
      fmt::format("connection timed out: {} within {} (ECHELON_CONNECT_TIMEOUT); check that every rank is "
                  "running, loads Echelon and can reach this host",
                  what, to_string(settings_.connect_timeout)));
}

Acceptor::Acceptor(Network& network, int device)
    : network_(network),
      device_(device),
      listener_(network.device(device).listen_address, network.transport_->id(),
                network.settings_.peer_timeout) {}

std::unique_ptr<Receiver> Acceptor::accept() {
  if (!began_) began_ = now();
  if (!wire_) {
    if (auto sockets = listener_.advance())
      wire_ = network_.transport_->open_receive(device_, std::move(*sockets));
  }
  if (wire_ && wire_->establish()) {
    began_.reset();
    return std::make_unique<Receiver>(std::move(wire_), network_.nics_.of(network_.device(device_)).gate,
                                      network_.tagger_);
  }
  network_.check_deadline(*began_, "no peer connected");
  return nullptr;
}

}  // namespace echelon::plugin
