#pragma once

#include <deque>
#include <map>

#include "nccl-plugin/tags/operation_ring.h"
#include "nccl-plugin/telemetry/watched.h"

namespace echelon::plugin {

/// Tells when operations are over, which NCCL never says, and hands them on in the order they were enqueued.
class CompletionTracker {
 public:
  /// Their times will count from `origin`.
  CompletionTracker(OperationRing& ring, Nanoseconds origin) : ring_(ring), origin_(origin) {}

  void add(const Watched& operation) { waiting_.push_back(operation); }
  /// Nothing more will happen on the communicator.
  void close(CommunicatorId communicator) { lanes_[communicator].is_closed = true; }
  std::optional<Watched> take(Nanoseconds now);
  /// Returns the closed communicators that have nothing left to take.
  std::vector<CommunicatorId> drop_closed();

 private:
  struct Lane {
    Nanoseconds latest_end{0};
    bool is_closed = false;
  };

  OperationRing& ring_;
  Nanoseconds origin_;
  std::deque<Watched> waiting_;
  std::map<CommunicatorId, Lane> lanes_;
};

}  // namespace echelon::plugin
