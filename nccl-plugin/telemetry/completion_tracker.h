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
  /// The oldest that are under way or have ended, and have not been taken.
  std::vector<Recording::Call> pending(std::size_t most) const;
  /// Of any operation, taken or not.
  Nanoseconds latest_end() const;
  /// Returns the closed communicators that have nothing left to take.
  std::vector<CommunicatorId> drop_closed();

 private:
  struct Lane {
    Nanoseconds latest_end{0};
    bool is_closed = false;
  };

  Watched with_progress(Watched operation, const Progress& progress) const;

  OperationRing& ring_;
  Nanoseconds origin_;
  std::deque<Watched> waiting_;
  std::map<CommunicatorId, Lane> lanes_;
  Nanoseconds latest_end_{0};  // Of those taken.
};

}  // namespace echelon::plugin
