#pragma once

#include <map>
#include <mutex>

#include "nccl-plugin/host/shared_table.h"
#include "nccl-plugin/transport/transport.h"
#include "scheduler/gate/gate.h"

namespace echelon::plugin {

/// Gives each device a gate, which is shared with the job's other processes on the host where that can be
/// done. Thread-safe.
class Nics {
 public:
  explicit Nics(const Settings& settings);

  /// It is made on first use, since a rank sends through few of its host's NICs.
  Gate& gate_of(const Device& device, const std::string& job);
  /// Null if paths are off.
  NicPaths* paths_of(const Device& device);
  /// For the log.
  const std::string& summary() const { return summary_; }

 private:
  std::unique_ptr<Gate> make_gate(const Device& device, const std::string& job) const;

  const Settings& settings_;
  std::optional<SharedFolder> folder_;
  std::string summary_;
  std::mutex mutex_;
  std::map<const Device*, std::unique_ptr<Gate>> gates_;
  std::map<const Device*, NicPaths> paths_;
};

}  // namespace echelon::plugin
