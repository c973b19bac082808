#pragma once

#include <optional>
#include <string>
#include <vector>

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/transport/verbs/gid_selection.h"

namespace echelon::plugin {

/// How one queue pair marks its packets.
struct Marking {
  std::uint8_t traffic_class = 0;  ///< The whole IP TOS byte.
  std::uint8_t service_level = 0;
};

/// The NCCL_IB_* variables, with the meanings and defaults that NCCL gives them.
struct VerbsSettings {
  bool disabled = false;
  std::string devices;
  GidWishes gid;
  std::optional<int> traffic_class;
  std::optional<int> service_level;
  std::optional<int> credit_traffic_class;
  std::optional<bool> adaptive_routing;
  std::uint32_t largest_static_write = 8192;  ///< Larger ones are shaped for adaptive routing.
  int routable_gid_index = 1;
  int queue_pairs = 1;  ///< For each lane and rail.
  bool splits_messages = false;
  bool fuses = true;
  bool relaxes_ordering = true;
  bool flushes = true;
  bool negotiates_options = true;
  bool sorts_by_pci_address = true;
  bool merges_virtual_functions = true;
  int data_direct = 1;  ///< A device that has it is listed with it (1), without (0), or both ways (2).
  /// MLX5_SINGLE_THREADED takes the driver's locks away, so only NCCL's threads may post or poll.
  bool is_single_threaded = false;
  bool shares_names_with_gin = true;
  std::uint8_t timeout = 20;
  std::uint8_t retries = 7;
  std::uint16_t partition_key_index = 0;

  /// Throws InputError that names the variable.
  static VerbsSettings from_environment();
  /// Without what the releases of that net interface lack.
  VerbsSettings for_interface(int net_version) const;

  /// How long a queue pair repeats what goes unanswered. With a timeout of 0, it never fails.
  Nanoseconds time_to_give_up() const { return Nanoseconds{std::int64_t{4096} << timeout} * (retries + 1); }

  /// One for each traffic class. ECHELON_DSCP and ECHELON_SL come first, then NCCL_IB_TC and
  /// NCCL_IB_SL, then the communicator's own class (-1 if unset). NCCL_IB_TC's ECN bits are kept.
  std::vector<Marking> markings(const Settings& settings, int communicator_class) const;
};

}  // namespace echelon::plugin
