#include "nccl-plugin/transport/tcp/tcp_transport.h"

#include <algorithm>
#include <map>

#include "nccl-plugin/base/threads.h"
#include "nccl-plugin/transport/kernel_device.h"
#include "nccl-plugin/transport/tcp/kernel_tcp.h"
#include "nccl-plugin/transport/tcp/tcp_wires.h"

namespace echelon::plugin {
namespace {

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(const Settings& settings) : settings_(settings) {
    for (const Interface& interface : socket_interfaces()) {
      Device device = device_of(interface, device_count());
      device.most_grouped_receives = 1;  // So that a send can be sure of its receive before the credit comes.
      if (settings.tcp_pace) {
        device.rate = *settings.tcp_pace;
        device.has_a_true_rate = true;
        device.summary += " paced at " + to_string(device.rate);
        pacers_.try_emplace(device.name, device.rate);
      }
      links_.try_emplace(device.name);
      add(std::move(device));
    }
    // A wrong name should stop the start, not the first connection.
    if (!settings.tcp_congestion.empty()) configure(Socket::listen(physical(0).listen_address), 0);
  }

  TransportId id() const override { return TransportId::tcp; }
  int sockets() const override { return settings_.traffic_classes(); }

  std::unique_ptr<Wire> open_send(Opening opening) override {
    std::size_t lane = 0;
    configure(opening.socket, lane);
    for (const Socket& socket : opening.further_sockets) configure(socket, ++lane);
    return make_tcp_send_wire(std::move(opening.socket), std::move(opening.further_sockets),
                              options_for(opening));
  }

  std::unique_ptr<Wire> open_receive(Opening opening) override {
    const auto prepare = [&](const Socket& socket) {
      configure(socket, 0);  // All that a receiver sends is acknowledgements, which take the top class.
      acknowledge_sooner(socket);
    };
    prepare(opening.socket);
    std::ranges::for_each(opening.further_sockets, prepare);
    return make_tcp_receive_wire(std::move(opening.socket), std::move(opening.further_sockets),
                                 options_for(opening));
  }

 private:
  TcpOptions options_for(const Opening& opening) {
    const Device& device = opening.device;
    const auto make_links = [&] {
      return std::make_shared<ControlLinks>(device.listen_address,
                                            [this](const Socket& socket) { configure(socket, 0); });
    };
    return {links_.at(device.name).get(make_links), std::bind_front(&TcpTransport::configure, this),
            opening.paths, pacers_.empty() ? nullptr : &pacers_.at(device.name)};
  }

  void configure(const Socket& socket, std::size_t traffic_class) const {
    socket.limit_unsent_bytes();
    if (!settings_.dscp.empty()) socket.set_type_of_service(settings_.dscp[traffic_class] << 2);
    if (!settings_.tcp_congestion.empty()) socket.set_congestion_control(settings_.tcp_congestion);
  }

  const Settings& settings_;
  std::map<std::string, Pacer> pacers_;
  std::map<std::string, WhileHeld<ControlLinks>> links_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const Settings& settings) {
  return std::make_unique<TcpTransport>(settings);
}

}  // namespace echelon::plugin
