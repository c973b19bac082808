#include "nccl-plugin/transport/verbs/verbs_transport.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/threads.h"
#include "nccl-plugin/socket/interfaces.h"
#include "nccl-plugin/transport/verbs/verbs_wires.h"

namespace echelon::plugin {
namespace {

class VerbsTransport final : public Transport {
 public:
  VerbsTransport(const Settings& settings, int net_version)
      : settings_(settings), verbs_settings_(VerbsSettings::from_environment().for_interface(net_version)) {
    const Address set_up_address = socket_interfaces()[0].address;
    std::vector<std::string> staged;
    for (const Port& port : ports_) {
      Device device = port.device;
      device.listen_address = set_up_address;
      device.transport_index = device_count();
      domains_.try_emplace(device.name);
      if (!device.reaches_gpus()) staged.push_back(device.name);
      add(std::move(device));
    }
    if (staged.empty() || settings.gpu_direct == GpuDirect::off) return;
    log_warning(
        "NCCL will stage through host memory on " + join(staged) +
        ", as neither nvidia-peermem nor DMA-BUF is available; set ECHELON_GPUDIRECT=off to choose that "
        "without this warning");
  }

  TransportId id() const override { return TransportId::verbs; }

  std::unique_ptr<Wire> open_send(Opening opening) override {
    return make_verbs_send_wire(std::move(opening.socket), rails_of(opening.device), verbs_settings_,
                                verbs_settings_.markings(settings_, opening.traffic_class),
                                paths_for(opening));
  }

  std::unique_ptr<Wire> open_receive(Opening opening) override {
    return make_verbs_receive_wire(std::move(opening.socket), rails_of(opening.device), verbs_settings_,
                                   paths_for(opening));
  }

 private:
  /// Paths are opened and replaced on the watchdog's thread.
  NicPaths* paths_for(const Opening& opening) const {
    return verbs_settings_.is_single_threaded ? nullptr : opening.paths;
  }

  std::optional<Device> make_fused(const std::vector<int>& members) override {
    if (members.size() > (verbs_settings_.fuses ? kMostRails : 1)) return std::nullopt;
    Device fused = physical(members[0]);
    for (const int member : std::span(members).subspan(1)) {
      const Device& device = physical(member);
      if (ports_[member].is_roce() != ports_[members[0]].is_roce() ||
          device.memory_kinds != fused.memory_kinds)
        return std::nullopt;
      fused.name += "+" + device.name;
      fused.summary += "+" + device.summary;
      fused.identity += "+" + device.identity;
      fused.rate.bits_per_second += device.rate.bits_per_second;
      fused.force_flush = fused.force_flush || device.force_flush;
      fused.most_connections = std::min(fused.most_connections, device.most_connections);
    }
    log_info("fused " + fused.summary);
    return fused;
  }

  std::vector<Rail> rails_of(const Device& device) {
    std::vector<Rail> rails;
    rails.reserve(kMostRails);
    for (const int member : device.members.empty() ? std::vector{device.transport_index} : device.members) {
      const Port& port = ports_[member];
      const auto open = [&] {
        return std::make_shared<Domain>(port.adapter, verbs_settings_.relaxes_ordering, port.has_data_direct);
      };
      Rail& rail = rails.emplace_back(Rail{&port, domains_.at(port.device.name).get(open)});
      rail.gid = gid_for_a_connection(rail.domain->context(), port, verbs_settings_);
    }
    return rails;
  }

  const Settings& settings_;
  const VerbsSettings verbs_settings_;
  const std::vector<Port> ports_ = find_ports(verbs_settings_, settings_.gpu_direct);
  std::map<std::string, WhileHeld<Domain>> domains_;
};

}  // namespace

std::unique_ptr<Transport> make_verbs_transport(const Settings& settings, int net_version) {
  return std::make_unique<VerbsTransport>(settings, net_version);
}

}  // namespace echelon::plugin
