#include "nccl-plugin/transport/verbs/verbs_settings.h"

#include <climits>

#include "base/input_error.h"
#include "base/text.h"

namespace echelon::plugin {
namespace {

/// NCCL takes -1 to mean "unset".
std::optional<int> optional_setting(const char* name, int most) {
  const auto value = environment_integer(name, -1, most);
  return value == -1 ? std::nullopt : value;
}

GidWishes gid_wishes_from_environment() {
  GidWishes wishes{.index = optional_setting("NCCL_IB_GID_INDEX", 255),
                   .family = environment("NCCL_IB_ADDR_FAMILY") == "AF_INET6" ? AF_INET6 : AF_INET,
                   .roce_version = environment_integer("NCCL_IB_ROCE_VERSION_NUM", 1, 2).value_or(2)};
  if (const auto range = environment("NCCL_IB_ADDR_RANGE")) {
    const std::vector<std::string> parts = split(*range, '/');
    const std::int64_t bits = parts.size() == 2 ? parse_integer(parts[1]).value_or(-1) : -1;
    if (bits >= 0) wishes.range = Address::resolve(parts[0], 0);
    if (!wishes.range || bits > static_cast<std::int64_t>(8 * wishes.range->octets().size())) {
      throw InputError("NCCL_IB_ADDR_RANGE: " + quote(*range) + " is not a range like 10.0.0.0/8");
    }
    wishes.range_bits = static_cast<int>(bits);
  }
  return wishes;
}

}  // namespace

VerbsSettings VerbsSettings::from_environment() {
  VerbsSettings settings{.disabled = environment("NCCL_IB_DISABLE").value_or("0") != "0",
                         .devices = environment("NCCL_IB_HCA").value_or(""),
                         .gid = gid_wishes_from_environment(),
                         .traffic_class = optional_setting("NCCL_IB_TC", 255),
                         .service_level = optional_setting("NCCL_IB_SL", 15),
                         .credit_traffic_class = optional_setting("NCCL_IB_FIFO_TC", 255)};
  if (const auto adaptive = environment_integer("NCCL_IB_ADAPTIVE_ROUTING", -2, 1); adaptive >= 0) {
    settings.adaptive_routing = adaptive == 1;
  }
  // Job scripts often hold values beyond what the hardware's fields take; they mean "the most".
  constexpr int kAny = 1 << 30;
  settings.timeout = std::min(environment_integer("NCCL_IB_TIMEOUT", 0, kAny).value_or(settings.timeout), 31);
  settings.retries =
      std::min(environment_integer("NCCL_IB_RETRY_CNT", 0, kAny).value_or(settings.retries), 7);
  settings.partition_key_index = environment_integer("NCCL_IB_PKEY", 0, 0xffff).value_or(0);
  settings.largest_static_write =
      environment_integer("NCCL_IB_AR_THRESHOLD", 0, INT_MAX).value_or(settings.largest_static_write);
  settings.routable_gid_index = environment_integer("NCCL_IB_ROUTABLE_FLID_GID_INDEX", 0, 255).value_or(1);
  settings.queue_pairs = environment_integer("NCCL_IB_QPS_PER_CONNECTION", 1, 128).value_or(1);
  settings.splits_messages = environment("NCCL_IB_SPLIT_DATA_ON_QPS").value_or("0") != "0";
  settings.fuses = environment("NCCL_IB_MERGE_NICS") != "0";
  settings.relaxes_ordering = environment("NCCL_IB_PCI_RELAXED_ORDERING") != "0";
  settings.flushes = environment("NCCL_GDR_FLUSH_DISABLE").value_or("0") == "0";
  settings.negotiates_options = environment("NCCL_IB_ECE_ENABLE") != "0";
  settings.sorts_by_pci_address = environment("NCCL_IB_DEVICE_PCI_ORDER") != "0";
  settings.merges_virtual_functions = environment("NCCL_IB_MERGE_VFS") != "0";
  settings.data_direct = environment_integer("NCCL_IB_DATA_DIRECT", 0, 2).value_or(settings.data_direct);
  settings.is_single_threaded = environment("MLX5_SINGLE_THREADED") == "1";
  return settings;
}

VerbsSettings VerbsSettings::for_interface(int net_version) const {
  VerbsSettings fitted = *this;
  if (net_version < 10) fitted.data_direct = 0;  // They cannot map a GPU's memory for it.
  fitted.shares_names_with_gin = net_version >= 11;
  return fitted;
}

std::vector<Marking> VerbsSettings::markings(const Settings& settings, int communicator_class) const {
  constexpr int kEcnBits = 3;
  const int fallback = std::max(communicator_class, 0);
  const int tos = traffic_class.value_or(fallback & 0xff);
  const int level = service_level.value_or(fallback <= 15 ? fallback : 0);
  std::vector<Marking> markings(settings.traffic_classes());
  for (std::size_t i = 0; i < markings.size(); ++i) {
    markings[i].traffic_class = settings.dscp.empty() ? tos : settings.dscp[i] << 2 | (tos & kEcnBits);
    markings[i].service_level = settings.service_levels.empty() ? level : settings.service_levels[i];
  }
  return markings;
}

}  // namespace echelon::plugin
