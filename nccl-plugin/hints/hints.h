#pragma once

#include <atomic>
#include <optional>

#include "scheduler/operation/priority.h"

namespace echelon::plugin {

/// What a framework has said about the operations that a thread enqueues next.
struct Hints {
  std::optional<Role> role;
  std::optional<Seconds> deadline;

  static Hints& of_this_thread();
  /// NCCL may announce an operation on another thread, and again at each replay of a CUDA graph. So the
  /// handle of the call's own event holds the hints in its bits.
  void* as_a_handle() const;
  /// This thread's if the handle is not such a one, as before NCCL 2.28.
  static Hints from_handle(void* handle);
  /// Whether an iteration was marked since the last call, on any thread.
  static bool take_mark();
};

}  // namespace echelon::plugin
