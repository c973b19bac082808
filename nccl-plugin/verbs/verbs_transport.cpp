#include "nccl-plugin/verbs/verbs_transport.h"

#include <map>
#include <mutex>

#include "nccl-plugin/socket/interfaces.h"
#include "nccl-plugin/verbs/verbs_wires.h"

namespace echelon::plugin {
namespace {

class VerbsTransport final : public Transport {
 public:
  explicit VerbsTransport(const Settings& settings) : settings_(settings) {
    const Address set_up_address = socket_interfaces()[0].address;
    for (const Port& port : ports_) devices_.emplace_back(port.device).listen_address = set_up_address;
  }

  TransportId id() const override { return TransportId::verbs; }
  const std::vector<Device>& devices() const override { return devices_; }
  int sockets_per_connection() const override { return 1; }

  std::unique_ptr<SendWire> open_send(int device, std::vector<Socket> sockets, int traffic_class) override {
    return make_verbs_send_wire(open(device, std::move(sockets[0])),
                                verbs_settings_.markings(settings_, traffic_class));
  }

  std::unique_ptr<ReceiveWire> open_receive(int device, std::vector<Socket> sockets) override {
    return make_verbs_receive_wire(open(device, std::move(sockets[0])), verbs_settings_.credit_traffic_class);
  }

 private:
  QueuePairs open(int device, Socket socket) {
    const Port& port = ports_[device];
    const std::lock_guard lock(mutex_);
    std::shared_ptr<Domain> domain = domains_[port.device.name].lock();
    if (!domain) domains_[port.device.name] = domain = std::make_shared<Domain>(port.device.name);
    return {std::move(socket), std::move(domain), port, verbs_settings_};
  }

  const Settings& settings_;
  const VerbsSettings verbs_settings_ = VerbsSettings::from_environment();
  const std::vector<Port> ports_ = find_ports(verbs_settings_);
  std::vector<Device> devices_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Domain>> domains_;
};

}  // namespace

std::unique_ptr<Transport> make_verbs_transport(const Settings& settings) {
  return std::make_unique<VerbsTransport>(settings);
}

}  // namespace echelon::plugin
