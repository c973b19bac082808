#include "nccl-plugin/transport/packet/packet_transport.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <filesystem>

#include "base/clock.h"
#include "base/input_error.h"
#include "base/text.h"
#include "nccl-plugin/base/launcher.h"
#include "nccl-plugin/base/threads.h"
#include "nccl-plugin/transport/kernel_device.h"
#include "nccl-plugin/transport/packet/interface_config.h"
#include "nccl-plugin/transport/packet/packet_wires.h"

namespace echelon::plugin {
namespace {

OpenPort* load_module() {
  constexpr const char* kModule = "libechelon-dpdk.so";
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&load_module), &own);
  const auto beside = std::filesystem::path(own.dli_fname).replace_filename(kModule);
  std::error_code absent;
  void* module =
      dlopen(std::filesystem::exists(beside, absent) ? beside.c_str() : kModule, RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? dlsym(module, kOpenPortSymbol) : nullptr;
  if (entry != nullptr) return reinterpret_cast<OpenPort*>(entry);
  throw Failure(abi::Result::system_error,
                fmt::format("ECHELON_TRANSPORT=dpdk needs {} beside the plugin, and DPDK's libraries: {}",
                            kModule, printable(dlerror())));
}

/// The local rank's entry. Each needs one of its own, unless `may_be_shared`.
std::string own_entry(const std::vector<std::string>& entries, const char* variable, bool may_be_shared) {
  const std::size_t rank = may_be_shared && entries.size() == 1 ? 0 : launcher_local_rank().value_or(0);
  if (rank < entries.size()) return entries[rank];
  if (entries.empty() && may_be_shared) return "";
  throw InputError(fmt::format("{}: local rank {} needs an entry of its own, and there are {}", variable,
                               rank, entries.size()));
}

/// An endpoint, with the thread that answers its peers while NCCL does not poll.
struct TendedEndpoint {
  TendedEndpoint(Descriptor udp, std::unique_ptr<FramePort> port, PacketEndpoint::Config config)
      : reservation(std::move(udp)), endpoint(std::move(port), std::move(config)) {}

  Descriptor reservation;
  PacketEndpoint endpoint;
  Ticker ticker{[this] {
    const std::unique_lock lock(endpoint.mutex(), std::try_to_lock);
    return lock ? endpoint.tend() : std::chrono::milliseconds(2);
  }};
};

class PacketTransport final : public Transport {
 public:
  explicit PacketTransport(const Settings& settings) : settings_(settings) {
    const DpdkSettings& dpdk = settings.dpdk;
    Device device = device_of(interface_, 0);
    if (dpdk.devices.empty() && dpdk.addresses.empty()) {
      device.summary += " by af_packet";
      endpoint();  // A port that cannot be opened should stop the start, not the first connection.
    } else {
      device_ = own_entry(dpdk.devices, "ECHELON_DPDK_DEVICE", false);
      address_ = own_entry(dpdk.addresses, "ECHELON_DPDK_ADDRESS", false);
      lasting_ = endpoint();
      std::error_code virtual_device;
      device.name = device.identity = device_.substr(0, device_.find(','));
      device.identity += "/" + address_;
      device.pci_path = std::filesystem::canonical("/sys/bus/pci/devices/" + device.name, virtual_device);
      device.summary = fmt::format("{} ({})", printable(device.name), address_);
      if (lasting_->port().megabits > 0) device.rate = {lasting_->port().megabits * 1e6};
    }
    add(std::move(device));
  }

  TransportId id() const override { return TransportId::dpdk; }

  std::unique_ptr<Wire> open_send(Opening opening) override {
    std::vector<int> dscps = settings_.dscp;
    dscps.resize(settings_.traffic_classes());
    return make_packet_send_wire(std::move(opening.socket), endpoint(), std::move(dscps), opening.paths);
  }

  std::unique_ptr<Wire> open_receive(Opening opening) override {
    return make_packet_receive_wire(std::move(opening.socket), endpoint(), opening.paths);
  }

 private:
  std::shared_ptr<PacketEndpoint> endpoint() {
    const std::shared_ptr<TendedEndpoint> tended = endpoint_.get([&] { return open_endpoint(); });
    return {tended, &tended->endpoint};
  }

  std::shared_ptr<TendedEndpoint> open_endpoint() const {
    Descriptor reservation;
    const InterfaceConfig interface_config =
        device_.empty() ? kernel_interface_config(interface_, gateway_, settings_.dpdk.mtu, reservation)
                        : configured_interface_config(address_, gateway_, settings_.dpdk.mtu);
    std::vector<const char*> eal;
    eal.reserve(settings_.dpdk.eal.size());
    for (const std::string& argument : settings_.dpdk.eal) eal.push_back(argument.c_str());
    std::array<char, 1024> error{};
    std::unique_ptr<FramePort> port(
        load_module()({device_.empty() ? nullptr : device_.c_str(), interface_.name.c_str(),
                       interface_config.udp_port, interface_config.mtu, eal, error}));
    if (!port) throw Failure(abi::Result::system_error, printable(error.data()));
    return std::make_shared<TendedEndpoint>(
        std::move(reservation), std::move(port),
        PacketEndpoint::Config{interface_config, settings_.longest_silence(), settings_.gate.floor_share, now,
                               settings_.peer_timeout.has_value()});
  }

  const Settings& settings_;
  const Interface interface_ = socket_interfaces()[0];
  const std::string gateway_ = own_entry(settings_.dpdk.gateways, "ECHELON_DPDK_GATEWAY", true);
  std::string device_;
  std::string address_;
  WhileHeld<TendedEndpoint> endpoint_;
  std::shared_ptr<PacketEndpoint> lasting_;  // A NIC stays open, as its link takes seconds to come up.
};

}  // namespace

std::unique_ptr<Transport> make_packet_transport(const Settings& settings) {
  return std::make_unique<PacketTransport>(settings);
}

}  // namespace echelon::plugin
