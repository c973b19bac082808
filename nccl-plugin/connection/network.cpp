#include "nccl-plugin/connection/network.h"

#include <fmt/core.h>

#include <cstring>

#include "base/text.h"
#include "nccl-plugin/connection/receiver.h"
#include "nccl-plugin/connection/relay.h"
#include "nccl-plugin/connection/sender.h"

namespace echelon::plugin {
namespace {

Opening opening_of(const Network::Context& context, const Device& device, std::vector<Socket> sockets,
                   Nics& nics) {
  Socket first = std::move(sockets.front());
  sockets.erase(sockets.begin());
  return {device,           context.session,    context.traffic_class,
          std::move(first), std::move(sockets), nics.paths_of(device)};
}

/// Takes the wire only if it is of that kind.
template <typename Kind>
std::unique_ptr<Kind> take_as(std::unique_ptr<Wire>& wire) {
  return std::unique_ptr<Kind>(dynamic_cast<Kind*>(wire.get()) ? static_cast<Kind*>(wire.release())
                                                               : nullptr);
}

}  // namespace

Network::Network(std::unique_ptr<Transport> transport, const Settings& settings, Tagger& tagger)
    : transport_(std::move(transport)), settings_(settings), tagger_(tagger), nics_(settings) {}

std::string Network::summary() const {
  std::vector<std::string> devices;
  bool reaches_gpus = false;
  for (int index = 0; index < transport_->device_count(); ++index) {
    devices.push_back(transport_->device(index).summary);
    reaches_gpus = reaches_gpus || transport_->device(index).reaches_gpus();
  }
  return fmt::format("transport {} {}; devices {}; {}", name_of(transport_->id()),
                     reaches_gpus ? "with GPUDirect" : "through host memory", join(devices), nics_.summary());
}

std::unique_ptr<Acceptor> Network::listen(const Context& context, int device, void* handle) {
  drop_abandoned(nullptr);
  auto acceptor = std::make_unique<Acceptor>(*this, context, transport_->device(device));
  std::memcpy(handle, &acceptor->handle(), sizeof(Handle));
  return acceptor;
}

std::unique_ptr<SendingEnd> Network::connect(const Context& context, int index, void* handle_buffer) {
  const Device& device = transport_->device(index);
  Handle handle;  // Copied, as NCCL's buffer need not be aligned.
  std::memcpy(&handle, handle_buffer, sizeof handle);

  std::unique_ptr<Attempt> attempt;
  if (const std::lock_guard lock(mutex_); auto earlier = attempts_.extract(handle.attempt)) {
    attempt = std::move(earlier.mapped());
  }
  if (!attempt) {
    attempt = std::make_unique<Attempt>(Attempt{
        Dialer(handle, transport_->id(), transport_->sockets(), device.listen_address.scope(), settings_),
        now(), context.session.get()});
  }
  if (!attempt->introduction) {
    if (auto sockets = attempt->dialer.advance())
      attempt->introduction.emplace(std::move(*sockets), settings_, device.name);
  }
  if (attempt->introduction && !attempt->wire) {
    if (auto sockets = attempt->introduction->advance())
      attempt->wire = transport_->open_send(opening_of(context, device, std::move(*sockets), nics_));
  }
  if (attempt->wire && attempt->wire->establish()) {
    tagger_.meters().add(attempt->wire->meter, attempt->introduction->link());
    return make_sender(std::move(attempt->wire), device);
  }
  check_deadline(attempt->began, "peer " + attempt->dialer.peer() + " did not answer");

  const std::lock_guard lock(mutex_);
  handle.attempt = ++last_attempt_;
  attempts_[handle.attempt] = std::move(attempt);
  std::memcpy(handle_buffer, &handle, sizeof handle);
  return nullptr;
}

std::unique_ptr<SendingEnd> Network::make_sender(std::unique_ptr<Wire> wire, const Device& device) {
  Gate& gate = nics_.gate_of(device, tagger_.job());
  std::unique_ptr<SendingEnd> sender;
  if (auto relayed = take_as<MessageWire>(wire)) {
    sender = std::make_unique<RelaySender>(std::move(relayed), gate, tagger_, settings_);
  } else {
    sender =
        std::make_unique<Sender>(take_as<SendWire>(wire), gate, tagger_, settings_, nics_.paths_of(device));
  }
  watch(*sender);
  return sender;
}

std::unique_ptr<ReceivingEnd> Network::make_receiver(std::unique_ptr<Wire> wire, const Device& device) {
  Gate& gate = nics_.gate_of(device, tagger_.job());
  std::unique_ptr<ReceivingEnd> receiver;
  if (auto relayed = take_as<MessageWire>(wire)) {
    receiver = std::make_unique<RelayReceiver>(std::move(relayed), gate, tagger_);
  } else {
    receiver = std::make_unique<Receiver>(take_as<ReceiveWire>(wire), gate, tagger_);
  }
  watch(*receiver);
  return receiver;
}

void Network::watch(Connection& connection) {
  connection.be_watched(watchdog_.get([&] { return std::make_shared<Watchdog>(settings_); }));
}

void Network::drop_abandoned(const Session* session) {
  const std::lock_guard lock(mutex_);
  std::erase_if(attempts_, [&](const auto& entry) {
    const Attempt& attempt = *entry.second;
    return (session != nullptr && attempt.session == session) ||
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

Acceptor::Acceptor(Network& network, Network::Context context, const Device& device)
    : network_(network),
      context_(std::move(context)),
      device_(device),
      listener_(device.listen_address, network.transport_->id(), network.settings_.peer_timeout) {}

std::unique_ptr<ReceivingEnd> Acceptor::accept() {
  if (!began_) began_ = now();
  if (!introduction_ && !wire_) {
    if (auto sockets = listener_.advance())
      introduction_.emplace(std::move(*sockets), network_.settings_, device_.name);
  }
  if (auto sockets = introduction_ ? introduction_->advance() : std::nullopt) {
    introduction_.reset();
    wire_ =
        network_.transport_->open_receive(opening_of(context_, device_, std::move(*sockets), network_.nics_));
  }
  if (wire_ && wire_->establish()) {
    began_.reset();
    return network_.make_receiver(std::move(wire_), device_);
  }
  network_.check_deadline(*began_, "no peer connected");
  return nullptr;
}

}  // namespace echelon::plugin
