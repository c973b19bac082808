#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/daemon.h"

namespace echelon {

/// Turns a GPU's UUID into its number on this host, as nvidia-smi and topologies count. NVML is open only
/// while it lists them, since a process that keeps it open stands in the way of a GPU's reset.
class GpuNumbers {
 public:
  /// Absent for a MIG instance, and where NVML does not start, which it logs.
  std::optional<int> of(const std::string& uuid);

 private:
  std::vector<std::string> uuids_;
  Nanoseconds may_list_at_{0};
  StatusLog status_;
};

}  // namespace echelon
