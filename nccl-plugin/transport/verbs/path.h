#pragma once

#include <memory>

#include "nccl-plugin/transport/verbs/queue_pair.h"

namespace echelon::plugin {

/// One of the ports that a device stands for.
struct Rail {
  const Port* port;
  std::shared_ptr<Domain> domain;
  GidEntry gid;  ///< The one that the connection's peer is told.
};

/// A queue pair, and the completion queue that ends with it. On RoCE v2 each has a UDP source port of its
/// own, which switches hash on.
struct Path {
  struct Depth {
    std::uint32_t sends;
    std::uint32_t receives;
  };

  Path(const Rail& on, const VerbsSettings& settings, Depth depth)
      : queue(make_completion_queue(*on.domain, depth.sends + depth.receives)),
        pair(*on.domain, *on.port, on.gid, settings,
             {queue.get(), queue.get(), depth.sends, depth.receives}) {}

  /// Nothing more leaves or lands, and what was posted is flushed.
  void take_down() {
    is_down = true;
    pair.abort();
  }

  CompletionQueue queue;
  ReliablePair pair;
  std::uint8_t route = 0;  ///< Its rail at each end is this, modulo that end's number of rails.
  std::uint8_t rail = 0;
  std::uint8_t far_rail = 0;
  std::uint8_t lane = 0;
  std::uint8_t index = 0;  ///< Among the lane's paths.

  std::uint32_t far_number = 0;  ///< Of the queue pair that it is connected to.

  bool is_down = false;
  bool has_flushed_a_receive = false;  ///< So every arrival before it has been taken from the queue.
  std::unique_ptr<Failure> error;      ///< Why it went down by itself.
  std::uint32_t arrivals = 0;          ///< Immediates so far: posted by a sender, or taken by a receiver.
  std::uint32_t posted = 0;            ///< These two count a sender's signalled requests.
  std::uint32_t completed = 0;
};

}  // namespace echelon::plugin
