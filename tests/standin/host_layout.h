#pragma once

#include <string>
#include <vector>

namespace echelon::standin {

/// A host whose GPUs are joined by an NVSwitch. Neighbouring GPUs share a PCI switch with one NIC.
struct HostLayout {
  int gpus = 1;
  int nics = 0;   ///< With none, NCCL puts whatever the net plugin lists at the CPU.
  int ports = 1;  ///< Of each NIC. NCCL fuses them.

  /// Soft-RoCE's names, dealt out to the hosts in turn.
  std::vector<std::string> port_names(int host) const;
  /// For NCCL_TOPO_FILE.
  std::string xml(int host) const;
};

}  // namespace echelon::standin
