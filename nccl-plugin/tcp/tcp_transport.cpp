#include "nccl-plugin/tcp/tcp_transport.h"

#include <fmt/core.h>

#include <deque>
#include <filesystem>
#include <fstream>

#include "nccl-plugin/socket/interfaces.h"
#include "nccl-plugin/tcp/tcp_wires.h"

namespace echelon::plugin {
namespace {

Device describe(const Interface& interface, std::size_t index) {
  constexpr double kAssumedMegabits = 10'000;
  const std::filesystem::path folder = "/sys/class/net/" + interface.name;
  double megabits = 0;
  std::ifstream(folder / "speed") >> megabits;
  std::error_code virtual_interface;
  std::error_code no_proc;
  const auto network_namespace = std::filesystem::read_symlink("/proc/thread-self/ns/net", no_proc);
  return {.name = interface.name,
          .pci_path = std::filesystem::canonical(folder / "device", virtual_interface),
          .summary = fmt::format("{} ({})", interface.name, interface.address.host()),
          .identity = fmt::format("{}/{}", network_namespace.string(), interface.name),
          .guid = index,
          .rate = {(megabits > 0 ? megabits : kAssumedMegabits) * 1e6},
          .listen_address = interface.address};
}

class TcpTransport final : public Transport {
 public:
  explicit TcpTransport(const Settings& settings) : settings_(settings) {
    for (const Interface& interface : socket_interfaces()) {
      Device& device = devices_.emplace_back(describe(interface, devices_.size()));
      if (!settings.tcp_pace) continue;
      device.rate = *settings.tcp_pace;
      device.summary += " paced at " + to_string(device.rate);
      pacers_.emplace_back(device.rate);
    }
    // A wrong name should stop the start, not the first connection.
    if (!settings.tcp_congestion.empty()) configure(Socket::listen(devices_[0].listen_address), 0);
  }

  TransportId id() const override { return TransportId::tcp; }
  const std::vector<Device>& devices() const override { return devices_; }
  int sockets_per_connection() const override { return settings_.traffic_classes(); }

  std::unique_ptr<SendWire> open_send(int device, std::vector<Socket> sockets,
                                      int /*traffic_class*/) override {
    for (std::size_t lane = 0; lane < sockets.size(); ++lane) configure(sockets[lane], lane);
    return make_tcp_send_wire(std::move(sockets), pacers_.empty() ? nullptr : &pacers_[device]);
  }

  std::unique_ptr<ReceiveWire> open_receive(int /*device*/, std::vector<Socket> sockets) override {
    // All that a receiver sends is credits and acknowledgements, which take the top class.
    for (const Socket& socket : sockets) configure(socket, 0);
    return make_tcp_receive_wire(std::move(sockets));
  }

 private:
  void configure(const Socket& socket, std::size_t traffic_class) const {
    if (!settings_.dscp.empty()) socket.set_type_of_service(settings_.dscp[traffic_class] << 2);
    if (!settings_.tcp_congestion.empty()) socket.set_congestion_control(settings_.tcp_congestion);
  }

  const Settings& settings_;
  std::vector<Device> devices_;
  std::deque<Pacer> pacers_;
};

}  // namespace

std::unique_ptr<Transport> make_tcp_transport(const Settings& settings) {
  return std::make_unique<TcpTransport>(settings);
}

}  // namespace echelon::plugin
