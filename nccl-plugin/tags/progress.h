#pragma once

#include <atomic>

#include "base/clock.h"

namespace echelon::plugin {

/// How far an operation has got. Proxy threads write it and the watcher reads it, with no lock.
/// Times are readings of now(), and zero until they come.
struct Progress {
  static constexpr auto kRelaxed = std::memory_order_relaxed;

  void reset() {
    for (auto* word : {&ready, &end, &held, &sent, &open, &peers_iteration}) word->store(0, kRelaxed);
  }
  void on_ready() {
    if (ready.load(kRelaxed) == 0) ready.store(now().count(), kRelaxed);
  }
  /// A part is a channel's proxy operation in one direction, or its kernel.
  void on_part_begun() { ++open; }
  void on_part_ended() {
    end.store(now().count(), kRelaxed);
    --open;
  }

  std::atomic<std::int64_t> ready{0};
  std::atomic<std::int64_t> end{0};
  std::atomic<std::int64_t> held{0};
  std::atomic<std::int64_t> sent{0};
  std::atomic<std::int64_t> open{0};
  std::atomic<std::int64_t> peers_iteration{
      0};  ///< Plus one. A send that goes ahead of its credit learns of none.
};

}  // namespace echelon::plugin
