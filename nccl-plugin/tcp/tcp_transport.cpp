#include "nccl-plugin/tcp/tcp_transport.h"

#include <map>

#include "nccl-plugin/base/threads.h"
#include "nccl-plugin/core/kernel_device.h"
#include "nccl-plugin/tcp/kernel_tcp.h"
#include "nccl-plugin/tcp/tcp_wires.h"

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
      listeners_.try_emplace(device.name);
      add(std::move(device));
    }
    // A wrong name should stop the start, not the first connection.
    if (!settings.tcp_congestion.empty()) configure(Socket::listen(physical(0).listen_address), 0);
  }

  TransportId id() const override { return TransportId::tcp; }
  int data_sockets() const override { return settings_.traffic_classes() + 1; }

  std::unique_ptr<Wire> open_send(Opening opening) override {
    std::vector<Socket>& sockets = opening.data_sockets;
    configure(opening.lifeline, 0);
    for (std::size_t lane = 0; lane + 1 < sockets.size(); ++lane) configure(sockets[lane], lane);
    configure(sockets.back(), 0);
    acknowledge_sooner(sockets.back());
    return make_tcp_send_wire(
        std::move(opening.lifeline), std::move(sockets),
        {pacers_.empty() ? nullptr : &pacers_.at(opening.device.name), opening.paths, configure_});
  }

  std::unique_ptr<Wire> open_receive(Opening opening) override {
    if (opening.data_sockets.size() < 2)
      throw protocol_violation(opening.lifeline.peer(), "an impossible greeting");
    // All that a receiver sends is credits, acknowledgements and beats, which take the top class.
    configure(opening.lifeline, 0);
    for (const Socket& socket : opening.data_sockets) {
      configure(socket, 0);
      acknowledge_sooner(socket);
    }
    retransmit_sooner(opening.data_sockets.back());  // Every credit is the last packet of a burst.
    const auto listen = [&] { return std::make_shared<PathListener>(opening.device.listen_address); };
    return make_tcp_receive_wire(
        std::move(opening.lifeline), std::move(opening.data_sockets),
        opening.paths != nullptr ? listeners_.at(opening.device.name).get(listen) : nullptr, configure_);
  }

 private:
  void configure(const Socket& socket, std::size_t traffic_class) const {
    socket.limit_unsent_bytes();
    if (!settings_.dscp.empty()) socket.set_type_of_service(settings_.dscp[traffic_class] << 2);
    if (!settings_.tcp_congestion.empty()) socket.set_congestion_control(settings_.tcp_congestion);
  }

  const Settings& settings_;
  const Configure configure_ = std::bind_front(&TcpTransport::configure, this);
  std::map<std::string, Pacer> pacers_;
  std::map<std::string, WhileHeld<PathListener>> listeners_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const Settings& settings) {
  return std::make_unique<TcpTransport>(settings);
}

}  // namespace echelon::plugin
