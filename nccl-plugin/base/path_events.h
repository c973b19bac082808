#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include "nccl-plugin/base/log.h"

namespace echelon::plugin {

/// Counts what happens to this process's paths, for the metrics. Thread-safe.
struct PathEvents {
  static inline std::atomic<std::uint64_t> opened{0};
  static inline std::atomic<std::uint64_t> failovers{0};
  static inline std::atomic<bool> are_queue_pairs{false};

  static void note_opened() { opened.fetch_add(1, std::memory_order_relaxed); }
  static void note_failover(const std::string& peer, const std::string& what_it_did) {
    failovers.fetch_add(1, std::memory_order_relaxed);
    log_warning("a path to peer " + peer + " " + what_it_did + ". Going on over another.");
  }
};

}  // namespace echelon::plugin
