#pragma once

#include <map>
#include <mutex>

#include "nccl-plugin/core/transport.h"
#include "nccl-plugin/host/shared_board.h"
#include "scheduler/gate/gate.h"

namespace echelon::plugin {

/// What a process's connections through one device have in common.
struct Nic {
  explicit Nic(const GateConfig& config) : gate(config) {}
  Nic(const GateConfig& config, SharedBoard shared) : gate(config, shared.board, shared.part) {}

  Gate gate;
  std::atomic<std::int64_t> paced_until{0};  ///< For the Throttle.
};

/// Gives each device a gate, which is shared with the host's other processes where that can be done.
/// Thread-safe.
class Nics {
 public:
  explicit Nics(const Settings& settings);

  /// It is made on first use, since a rank sends through few of its host's NICs.
  Nic& of(const Device& device);
  /// For the log.
  const std::string& summary() const { return summary_; }

 private:
  std::unique_ptr<Nic> make_nic(const Device& device) const;

  const Settings& settings_;
  std::optional<SharedFolder> folder_;
  std::string host_;
  std::string summary_;
  std::mutex mutex_;
  std::map<const Device*, std::unique_ptr<Nic>> nics_;
};

}  // namespace echelon::plugin
