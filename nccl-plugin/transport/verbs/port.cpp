#include "nccl-plugin/transport/verbs/port.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <mutex>

#include "base/text.h"
#include "nccl-plugin/base/log.h"
#include "nccl-plugin/base/name_filter.h"
#include "nccl-plugin/transport/verbs/data_direct.h"
#include "nccl-plugin/transport/verbs/port_order.h"

namespace echelon::plugin {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& file) {
  std::string line;
  std::ifstream stream(file);
  std::getline(stream, line);
  return line;
}

fs::path folder_of(const Port& port) {
  return fs::path("/sys/class/infiniband") / port.adapter / "ports" / std::to_string(port.number);
}

std::optional<GidEntry> read_gid(ibv_context* context, const Port& port, int index) {
  ibv_gid gid{};
  if (verbs().query_gid(context, port.number, index, &gid) != 0 || gid.global.interface_id == 0)
    return std::nullopt;
  const std::string type = first_line(folder_of(port) / "gid_attrs/types" / std::to_string(index));
  return GidEntry{index, std::to_array(gid.raw), type.ends_with("v2") ? 2 : type.ends_with("v1") ? 1 : 0};
}

GidWishes infiniband_wishes(const std::vector<GidEntry>& gids, const VerbsSettings& settings) {
  const bool is_routable = std::ranges::any_of(gids, [&](const GidEntry& entry) {
    return entry.index == settings.routable_gid_index && entry.floating_lid() != 0;
  });
  return {.index = is_routable ? settings.routable_gid_index : 0};
}

std::vector<GidEntry> read_gids(ibv_context* context, const Port& port) {
  constexpr int kAddressableGids = 256;  // A queue pair names its GID in one byte.
  std::vector<GidEntry> gids;
  for (int index = 0; index < std::min(port.attributes.gid_tbl_len, kAddressableGids); ++index) {
    if (const auto gid = read_gid(context, port, index)) gids.push_back(*gid);
  }
  return gids;
}

std::optional<GidEntry> choose_gid(ibv_context* context, const Port& port, const VerbsSettings& settings) {
  const std::vector<GidEntry> gids = read_gids(context, port);
  return select_gid(gids, port.is_roce() ? settings.gid : infiniband_wishes(gids, settings));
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

/// It is unusable when it has no GID that the settings allow.
Port describe(ibv_context* context, const ibv_device_attr& limits, int number,
              const ibv_port_attr& attributes, const VerbsSettings& settings) {
  const std::string name = context->device->name;
  Port port{.adapter = name, .number = static_cast<std::uint8_t>(number), .attributes = attributes};
  const fs::path folder = folder_of(port);
  const auto gid = choose_gid(context, port, settings);
  port.is_usable = gid.has_value();
  port.first_gid = gid.value_or(GidEntry{});

  constexpr double kAssumedGigabits = 100;
  double gigabits = 0;
  std::ifstream(folder / "rate") >> gigabits;
  std::error_code software_device;
  const std::string addressing = port.is_roce()
                                     ? fmt::format("RoCE v{}, GID {} = {}", port.first_gid.roce_version,
                                                   port.first_gid.index, port.first_gid.address().host())
                                     : fmt::format("InfiniBand, LID {}", attributes.lid);
  port.device = {.name = name,
                 .pci_path = fs::canonical(folder / "../../device", software_device),
                 .summary = fmt::format("{}:{} ({})", name, number, addressing),
                 .identity = fmt::format("{}:{}/{:x}", name, number, limits.node_guid),
                 .guid = limits.sys_image_guid,
                 .port = number,
                 .rate = {(gigabits > 0 ? gigabits : kAssumedGigabits) * 1e9},
                 .has_a_true_rate = gigabits > 0,
                 .payload_share = payload_share_of(attributes),
                 .registration_is_global = true,
                 .most_connections = limits.max_qp};
  return port;
}

}  // namespace

double payload_share_of(const ibv_port_attr& attributes) {
  // Preamble, gap, Ethernet, IPv4, UDP, transport header and checksums; or InfiniBand's own.
  const double headers = attributes.link_layer == IBV_LINK_LAYER_ETHERNET ? 82 : 26;
  const double mtu = 128 << std::clamp(attributes.active_mtu, IBV_MTU_256, IBV_MTU_4096);
  return mtu / (mtu + headers);
}

std::vector<Port> find_ports(const VerbsSettings& settings, GpuDirect gpu_direct) {
  if (settings.disabled) throw NoRdmaDevice("NCCL_IB_DISABLE is set");
  int count = 0;
  const DeviceList devices(verbs().get_device_list(&count));
  if (!devices || count == 0) throw NoRdmaDevice("libibverbs lists none");

  const NameFilter filter(settings.devices);
  std::vector<Port> ports;
  std::map<std::string, std::string> direct_paths;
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
      } else if (attributes.link_layer == IBV_LINK_LAYER_UNSPECIFIED) {
        refuse("is neither InfiniBand nor RoCE");
      } else {
        Port& port = ports.emplace_back(describe(context.get(), limits, number, attributes, settings));
        const bool is_iwarp = devices[i]->transport_type != IBV_TRANSPORT_IB;
        if (is_iwarp) refuse("is neither InfiniBand nor RoCE");
        if (!is_iwarp && !port.is_usable)
          refuse("has no GID that fits NCCL_IB_GID_INDEX and NCCL_IB_ADDR_RANGE");
        port.is_usable = port.is_usable && !is_iwarp;
        port.device.memory_kinds = memory_kinds_of(context.get(), gpu_direct);
        if (settings.data_direct == 0 || (port.device.memory_kinds & abi::kDmaBuf) == 0) continue;
        if (const auto path = data_direct_path(context.get())) direct_paths[name] = *path;
      }
    }
  }
  ports = in_nccls_order(std::move(ports), direct_paths, settings);
  if (ports.empty()) throw NoRdmaDevice(join(refusals));
  return ports;
}

std::optional<GidEntry> find_again(ibv_context* context, const Port& port, const GidEntry& gid) {
  // The version cannot be read while descriptors are short.
  const auto there = read_gid(context, port, gid.index);
  if (there && there->gid == gid.gid && (there->roce_version == gid.roce_version || there->roce_version == 0))
    return gid;
  for (const GidEntry& entry : read_gids(context, port)) {
    if (entry.gid == gid.gid && entry.roce_version == gid.roce_version) return entry;
  }
  return std::nullopt;
}

GidEntry gid_for_a_connection(ibv_context* context, const Port& port, const VerbsSettings& settings) {
  if (const auto first = find_again(context, port, port.first_gid)) return *first;
  return choose_gid(context, port, settings).value_or(port.first_gid);
}

PortAddress PortAddress::of(const Port& port, const GidEntry& gid) {
  return {gid.gid, port.attributes.lid, static_cast<std::uint8_t>(port.attributes.active_mtu),
          port.is_roce()};
}

ibv_ah_attr path_between(const Port& port, const GidEntry& gid, const PortAddress& theirs, Marking marking,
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
  const bool is_routed = !port.is_roce() && far.subnet() != gid.subnet();
  const bool has_a_floating_lid = is_routed && far.floating_lid() != 0;
  if (static std::once_flag warned; is_routed && !has_a_floating_lid) {
    std::call_once(warned, [&] {
      log_warning("peer " + peer +
                  " is on another InfiniBand subnet and has no floating LID, so its own LID is used. If that "
                  "fails, check NCCL_IB_ROUTABLE_FLID_GID_INDEX there.");
    });
  }
  ibv_ah_attr path{
      .grh = {.sgid_index = static_cast<std::uint8_t>(gid.index),
              .hop_limit = 255,
              .traffic_class = marking.traffic_class},
      .dlid = has_a_floating_lid ? far.floating_lid() : theirs.lid,
      .sl = marking.service_level,
      .is_global = port.is_roce() || is_routed || (port.attributes.flags & IBV_QPF_GRH_REQUIRED) != 0,
      .port_num = port.number};
  std::ranges::copy(theirs.gid, path.grh.dgid.raw);
  return path;
}

}  // namespace echelon::plugin
