#include "nccl-plugin/transport/verbs/port_order.h"

#include <algorithm>
#include <filesystem>

namespace echelon::plugin {
namespace {

Port with_data_direct(Port port, std::string path) {
  port.has_data_direct = true;
  port.device.name += "_dma";
  port.device.summary += " with Data Direct";
  port.device.pci_path = std::move(path);
  port.device.force_flush = true;  // Its completions take another way than its data.
  return port;
}

/// NCCL fuses the devices that share a PCI function, so a card's ports are all put at its first.
void place_at_the_first_function(std::string& pci_path, const VerbsSettings& settings) {
  if (pci_path.size() < 4 || pci_path[pci_path.size() - 2] != '.') return;
  pci_path.back() = '0';
  if (settings.merges_virtual_functions) pci_path.replace(pci_path.size() - 4, 2, "00");
}

}  // namespace

std::vector<Port> in_nccls_order(std::vector<Port> found,
                                 const std::map<std::string, std::string>& direct_paths,
                                 const VerbsSettings& settings) {
  if (settings.sorts_by_pci_address) {
    std::ranges::stable_sort(found, {}, [](const Port& port) {
      return std::pair(port.device.pci_path.empty(), std::filesystem::path(port.device.pci_path).filename());
    });
  }
  std::vector<Port> ports;
  std::map<std::string, std::vector<std::string>> functions_at;
  bool is_shifted = false;
  for (Port& port : found) {
    is_shifted = is_shifted || !port.is_usable;
    if (!port.is_usable) continue;
    const std::string function = port.device.pci_path;
    place_at_the_first_function(port.device.pci_path, settings);
    // NCCL would ask to fuse them all, and split up a refusal unevenly.
    std::vector<std::string>& functions = functions_at[port.device.pci_path];
    functions.push_back(function);
    if (functions.size() > kMostRails)
      port.device.pci_path = functions[(functions.size() - 1) / kMostRails * kMostRails];
    if (is_shifted && settings.shares_names_with_gin) port.device.name += "-echelon";
    // The functions of a dual-port card share a GUID and each has a port 1, which NCCL would take for one
    // link.
    for (const Port& earlier : ports) {
      if (earlier.device.guid == port.device.guid)
        port.device.port = std::max(port.device.port, earlier.device.port + 1);
    }
    const auto direct = direct_paths.find(port.adapter);
    if (direct == direct_paths.end() || settings.data_direct == 2) ports.push_back(port);
    if (direct != direct_paths.end()) ports.push_back(with_data_direct(port, direct->second));
  }
  return ports;
}

}  // namespace echelon::plugin
