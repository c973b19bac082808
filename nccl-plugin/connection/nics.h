#pragma once

#include <map>
#include <mutex>

#include "nccl-plugin/host/shared_table.h"
#include "nccl-plugin/transport/transport.h"
#include "scheduler/gate/gate.h"

namespace echelon::plugin {

/// What a process's connections through one device have in common.
struct Nic {
  explicit Nic(const GateConfig& config, std::optional<BitRate> rate = {}) : gate(config, rate) {}
  Nic(const GateConfig& config, std::optional<BitRate> rate, SharedTable shared)
      : gate(config, rate, shared.table, shared.slot) {}

  Gate gate;
  std::atomic<std::int64_t> paced_until{0};  ///< For the Throttle.
};

/// Gives each device a gate, which is shared with the job's other processes on the host where that can be
/// done. Thread-safe.
class Nics {
 public:
  explicit Nics(const Settings& settings);

  /// It is made on first use, since a rank sends through few of its host's NICs.
  Nic& of(const Device& device, const std::string& job);
  /// Null if paths are off.
  NicPaths* paths_of(const Device& device);
  /// For the log.
  const std::string& summary() const { return summary_; }

 private:
  std::unique_ptr<Nic> make_nic(const Device& device, const std::string& job) const;

  const Settings& settings_;
  std::optional<SharedFolder> folder_;
  std::string summary_;
  std::mutex mutex_;
  std::map<const Device*, std::unique_ptr<Nic>> nics_;
  std::map<const Device*, NicPaths> paths_;
};

}  // namespace echelon::plugin
