#pragma once

#include "nccl-plugin/tags/tag.h"
#include "scheduler/learn/learner.h"
#include "scheduler/learn/recording.h"

namespace echelon::plugin {

/// An operation, from when it is enqueued until the watcher has seen it end.
struct Watched {
  Recording::Call call;
  Recording::Communicator communicator;
  Role role = Role::unknown;
  Source source = Source::inferred;
  Handling handling;
  bool has_a_timed_kernel = false;
  /// The learner takes a group's sends as one operation, and its receives as another.
  bool joins_previous = false;
  bool opens_group = true;
  std::uint64_t serial = 0;
  Nanoseconds enqueued{0};
  Seconds held{0};
  std::optional<std::uint8_t> peers_iteration;

  /// Among several peers, the first stands for all.
  OperationSignature signature() const {
    return OperationSignature::of(call.communicator, call.operation, call.peer, call.size, call.is_marked);
  }
};

}  // namespace echelon::plugin
