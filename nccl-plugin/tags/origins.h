#pragma once

#include <memory>
#include <mutex>

#include "nccl-plugin/tags/operation_ring.h"

namespace echelon::plugin {

/// The processes whose sends this one carries: itself, and under PXN others of its host. Thread-safe; only
/// the first operation from another process takes a lock.
class Origins {
 public:
  OperationRing& own() { return own_; }

  /// Another process's number, from 1; or EventHandle::kUnknownOrigin if its ring cannot be read.
  std::uint32_t number_of(int process, PublicMemory::Ticket ticket);
  /// Null for an unknown origin.
  const OperationRing* ring_of(EventHandle handle) const {
    return handle.origin() == 0 ? &own_ : others_[handle.origin()].ring.load(std::memory_order_acquire);
  }
  /// Lets go of the other processes' memory.
  void forget_others();

 private:
  struct Other {
    std::atomic<std::uint64_t> key;
    std::atomic<const OperationRing*> ring;
    std::unique_ptr<OperationRing> view;  // Kept for the next, as an open send may still point into it.
  };

  OperationRing own_;
  std::mutex mutex_;
  std::array<Other, EventHandle::kUnknownOrigin + 1> others_{};
};

}  // namespace echelon::plugin
