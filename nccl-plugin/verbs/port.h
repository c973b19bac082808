#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nccl-plugin/core/transport.h"
#include "nccl-plugin/verbs/library.h"
#include "nccl-plugin/verbs/verbs_settings.h"

namespace echelon::plugin {

/// An active RDMA port.
struct Port {
  Device device;
  std::uint8_t number = 0;  ///< On its own device, unlike `device.port`.
  GidEntry gid;
  ibv_port_attr attributes{};

  bool is_roce() const { return attributes.link_layer == IBV_LINK_LAYER_ETHERNET; }
};

/// The ports that the settings allow. Leaves no device open. Throws NoRdmaDevice if there is none.
std::vector<Port> find_ports(const VerbsSettings& settings);

/// An open device and its protection domain, kept alive by the connections and registrations on it.
class Domain : public std::enable_shared_from_this<Domain> {
 public:
  explicit Domain(const std::string& device_name);

  ibv_context* context() const { return context_.get(); }
  ibv_pd* protection() const { return protection_.get(); }
  /// `writable` lets peers write into the range.
  std::unique_ptr<Memory> register_memory(void* data, std::size_t size, bool writable);

 private:
  DeviceContext context_;
  ProtectionDomain protection_;
};

}  // namespace echelon::plugin
