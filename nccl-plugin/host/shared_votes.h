#pragma once

#include <optional>

#include "nccl-plugin/host/shared_table.h"
#include "scheduler/learn/votes.h"

namespace echelon::plugin {

/// Passes vetoes among a job's processes on this host. Credits carry them only along a rail, since ranks that
/// are joined by NVLink never call the plugin.
class SharedVotes {
 public:
  /// Does nothing the second time, or where nothing can be shared.
  void join(const Settings& settings, const std::string& job);
  void exchange(Votes& votes);

 private:
  bool has_tried_ = false;
  std::optional<SharedTable> shared_;
};

}  // namespace echelon::plugin
