#include "nccl-plugin/transport/kernel_device.h"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

namespace echelon::plugin {

Device device_of(const Interface& interface, int index) {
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
          .guid = static_cast<std::uint64_t>(index),
          .rate = {(megabits > 0 ? megabits : kAssumedMegabits) * 1e6},
          .listen_address = interface.address};
}

}  // namespace echelon::plugin
