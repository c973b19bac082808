#include "nccl-plugin/verbs/port.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "nccl-plugin/base/name_filter.h"
#include "scheduler/base/text.h"

namespace echelon::plugin {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::string line;
  std::ifstream stream(file);
  std::getline(stream, line);
  return line;
}

std::vector<GidEntry> readable_gids(ibv_context* context, int port, int count, const fs::path& folder) {
  constexpr int kAddressableGids = 256;  // A queue pair names its GID in one byte.
  std::vector<GidEntry> table;
  for (int index = 0; index < std::min(count, kAddressableGids); ++index) {
    ibv_gid gid{};
    if (verbs().query_gid(context, port, index, &gid) != 0 || gid.global.interface_id == 0) continue;
    const std::string type = first_line(folder / "gid_attrs/types" / std::to_string(index));
    table.push_back({index, std::to_array(gid.raw), type.ends_with("v2") ? 2 : type.ends_with("v1") ? 1 : 0});
  }
  return table;
}

/// Empty when the port has no GID that the settings allow.
std::optional<Port> describe(ibv_context* context, const ibv_device_attr& limits, int number,
                             const ibv_port_attr& attributes, const VerbsSettings& settings) {
  const std::string name = context->device->name;
  const fs::path folder = fs::path("/sys/class/infiniband") / name / "ports" / std::to_string(number);
  Port port{.number = static_cast<std::uint8_t>(number), .attributes = attributes};
  const std::vector<GidEntry> gids =
      readable_gids(context, number, port.is_roce() ? attributes.gid_tbl_len : 1, folder);
  const auto gid = select_gid(gids, port.is_roce() ? settings.gid : GidWishes{});
  if (!gid) return std::nullopt;
  port.gid = *gid;

  constexpr double kAssumedGigabits = 100;
  double gigabits = 0;
  std::ifstream(folder / "rate") >> gigabits;
  std::error_code software_device;
  const std::string addressing = port.is_roce() ? fmt::format("RoCE v{}, GID {} = {}", gid->roce_version,
                                                              gid->index, gid->address().host())
                                                : fmt::format("InfiniBand, LID {}", attributes.lid);
  port.device = {.name = name,
                 .pci_path = fs::canonical(folder / "../../device", software_device),
                 .summary = fmt::format("{}:{} ({})", name, number, addressing),
                 .identity = fmt::format("{}:{}/{:x}", name, number, limits.node_guid),
                 .guid = limits.sys_image_guid,
                 .port = number,
                 .rate = {(gigabits > 0 ? gigabits : kAssumedGigabits) * 1e9},
                 .most_connections = limits.max_qp};
  return port;
}

/// The functions of a dual-port card share a GUID and each has a port 1, which NCCL would take for one link.
void add_as_distinct_link(Port port, std::vector<Port>& ports) {
  for (const Port& earlier : ports) {
    if (earlier.device.guid == port.device.guid)
      port.device.port = std::max(port.device.port, earlier.device.port + 1);
  }
  ports.push_back(std::move(port));
}

struct Registration final : Memory {
  std::shared_ptr<Domain> domain;
  MemoryRegion region;
};

}  // namespace

std::vector<Port> find_ports(const VerbsSettings& settings) {
  if (settings.disabled) throw NoRdmaDevice("NCCL_IB_DISABLE is set");
  int count = 0;
  const DeviceList devices(verbs().get_device_list(&count));
  if (!devices || count == 0) throw NoRdmaDevice("libibverbs lists none");

  const NameFilter filter(settings.devices);
  std::vector<Port> ports;
  std::vector<std::string> refusals;
  for (int i = 0; i < count; ++i) {
    const std::string name = devices[i]->name;
    const DeviceContext context(verbs().open_device(devices[i]));
    ibv_device_attr limits{};
    if (!context || verbs().query_device(context.get(), &limits) != 0) {
      refusals.push_back(name + " cannot be opened");
      continue;
    }
    for (int number = 1; number <= limits.phys_port_cnt; ++number) {
      const auto refuse = [&](const char* why) {
        refusals.push_back(fmt::format("{}:{} {}", name, number, why));
      };
      ibv_port_attr attributes{};
      if (!filter.accepts(name, number)) {
        refuse("is left out by NCCL_IB_HCA");
      } else if (verbs().query_port(context.get(), number, &attributes) != 0 ||
                 attributes.state != IBV_PORT_ACTIVE) {
        refuse("is down");
      } else if (attributes.link_layer == IBV_LINK_LAYER_UNSPECIFIED ||
                 devices[i]->transport_type != IBV_TRANSPORT_IB) {
        refuse("is neither InfiniBand nor RoCE");
      } else if (auto port = describe(context.get(), limits, number, attributes, settings)) {
        add_as_distinct_link(std::move(*port), ports);
      } else {
        refuse("has no GID that fits NCCL_IB_GID_INDEX and NCCL_IB_ADDR_RANGE");
      }
    }
  }
  if (ports.empty()) throw NoRdmaDevice(join(refusals));
  return ports;
}

Domain::Domain(const std::string& device_name) {
  int count = 0;
  const DeviceList devices(verbs().get_device_list(&count));
  errno = ENODEV;
  for (int i = 0; devices && i < count; ++i) {
    if (devices[i]->name == device_name) context_.reset(verbs().open_device(devices[i]));
  }
  if (context_) protection_.reset(verbs().alloc_pd(context_.get()));
  if (const int error = errno; !protection_) throw system_failure("open " + device_name, error);
}

std::unique_ptr<Memory> Domain::register_memory(void* data, std::size_t size, bool writable) {
  auto registration = std::make_unique<Registration>();
  if (size == 0) return registration;
  const int access = writable ? IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE : 0;
  registration->region.reset(verbs().reg_mr(protection(), data, size, access));
  if (const int error = errno; !registration->region) {
    throw pinning_failure(fmt::format("register {} bytes with {}", size, context_->device->name), error);
  }
  registration->domain = shared_from_this();
  registration->local_key = registration->region->lkey;
  registration->remote_key = registration->region->rkey;
  return registration;
}

}  // namespace echelon::plugin
