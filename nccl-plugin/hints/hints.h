#pragma once

#include <atomic>
#include <optional>

#include "scheduler/gate/urgency.h"

namespace echelon::plugin {

/// What a framework has said about the operations that a thread enqueues next.
struct Hints {
  std::optional<Role> role;
  std::optional<Seconds> deadline;

  static Hints& of_this_thread();
  /// Whether an iteration was marked since the last call, on any thread.
  static bool take_mark();
};

}  // namespace echelon::plugin
