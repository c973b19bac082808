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

GidWishes infiniband_wishes(const std::vector<GidEntry>& gids, const VerbsSettings& settings) {
  const bool is_routable = std::ranges::any_of(gids, [&](const GidEntry& entry) {
    return entry.index == settings.routable_gid_index && entry.floating_lid() != 0;
  });
  return {.index = is_routable ? settings.routable_gid_index : 0};
}

bool has_a_peer_memory_module() {
  std::error_code unreadable;
  return fs::exists("/sys/module/nvidia_peermem/version", unreadable) ||
         fs::exists("/sys/kernel/mm/memory_peers/nv_mem/version", unreadable) ||
         fs::exists("/sys/kernel/mm/memory_peers/nv_mem_nc/version", unreadable);
}

/// A driver that takes DMA-BUFs gets as far as refusing the descriptor.
bool takes_dma_bufs(ibv_context* context) {
  const ProtectionDomain protection(verbs().reg_dmabuf_mr != nullptr ? verbs().alloc_pd(context) : nullptr);
  if (!protection) return false;
  const MemoryRegion never(verbs().reg_dmabuf_mr(protection.get(), 0, 0, 0, -1, 0));
  return errno != EOPNOTSUPP && errno != EPROTONOSUPPORT;
}

int memory_kinds_of(ibv_context* context, GpuDirect gpu_direct) {
  if (gpu_direct == GpuDirect::off) return abi::kHostMemory;
  return abi::kHostMemory |
         (gpu_direct == GpuDirect::on || has_a_peer_memory_module() ? abi::kCudaMemory : 0) |
         (takes_dma_bufs(context) ? abi::kDmaBuf : 0);
}

/// Empty when the port has no GID that the settings allow.
std::optional<Port> describe(ibv_context* context, const ibv_device_attr& limits, int number,
                             const ibv_port_attr& attributes, const VerbsSettings& settings) {
  const std::string name = context->device->name;
  const fs::path folder = fs::path("/sys/class/infiniband") / name / "ports" / std::to_string(number);
  Port port{.number = static_cast<std::uint8_t>(number), .attributes = attributes};
  const std::vector<GidEntry> gids = readable_gids(context, number, attributes.gid_tbl_len, folder);
  const auto gid = select_gid(gids, port.is_roce() ? settings.gid : infiniband_wishes(gids, settings));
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
                 .has_a_true_rate = gigabits > 0,
                 .registration_is_global = true,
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

}  // namespace

std::vector<Port> find_ports(const VerbsSettings& settings, GpuDirect gpu_direct) {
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
        port->device.memory_kinds = memory_kinds_of(context.get(), gpu_direct);
        add_as_distinct_link(std::move(*port), ports);
      } else {
        refuse("has no GID that fits NCCL_IB_GID_INDEX and NCCL_IB_ADDR_RANGE");
      }
    }
  }
  if (ports.empty()) throw NoRdmaDevice(join(refusals));
  return ports;
}

PortAddress PortAddress::of(const Port& port) {
  return {port.gid.gid, port.attributes.lid, static_cast<std::uint8_t>(port.attributes.active_mtu),
          port.is_roce()};
}

ibv_ah_attr path_between(const Port& port, const PortAddress& theirs, Marking marking,
                         const std::string& peer) {
  if (theirs.mtu < IBV_MTU_256 || theirs.mtu > IBV_MTU_4096)
    throw protocol_violation(peer, "an impossible introduction");
  if ((theirs.is_roce != 0) != port.is_roce()) {
    throw Failure(
        abi::Result::invalid_usage,
        fmt::format("link layer mismatch: only one of {} and peer {} is RoCE; choose alike ports with "
                    "NCCL_IB_HCA",
                    port.device.summary, peer));
  }
  const GidEntry far{.gid = theirs.gid};
  const bool is_routed = !port.is_roce() && far.subnet() != port.gid.subnet();
  if (is_routed && far.floating_lid() == 0) {
    throw Failure(abi::Result::invalid_usage,
                  "peer " + peer +
                      " is on another InfiniBand subnet, and has no floating LID to route to; check "
                      "NCCL_IB_ROUTABLE_FLID_GID_INDEX there");
  }
  ibv_ah_attr path{
      .grh = {.sgid_index = static_cast<std::uint8_t>(port.gid.index),
              .hop_limit = 255,
              .traffic_class = marking.traffic_class},
      .dlid = is_routed ? far.floating_lid() : theirs.lid,
      .sl = marking.service_level,
      .is_global = port.is_roce() || is_routed || (port.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0,
      .port_num = port.number};
  std::ranges::copy(theirs.gid, path.grh.dgid.raw);
  return path;
}

}  // namespace echelon::plugin
