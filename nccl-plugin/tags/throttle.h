#pragma once

#include <atomic>
#include <mutex>
#include <optional>

#include "nccl-plugin/tags/tag.h"
#include "scheduler/messages/directive.h"

namespace echelon::plugin {

/// Applies the job's part in the cluster's plan: its classes, its pace and its turns. Every wait ends by the
/// monotonic clock, and a directive lapses even if nobody withdraws it. Thread-safe; on the sending path only
/// an iteration's opening takes a lock.
class Throttle {
 public:
  using NicClock = std::atomic<std::int64_t>;

  explicit Throttle(int traffic_classes) : traffic_classes_(traffic_classes) {}

  void follow(const Directive& directive);
  void release();
  /// For every operation as it is announced.
  void apply(Tag& tag, Nanoseconds time);

  // For throttled sends. One that is not admitted asks again.
  bool admits(const NicClock& paced_until);
  void on_accepted(NicClock& paced_until, std::size_t bytes);
  void on_finished();

 private:
  std::size_t count_in_its_iteration(const Tag& tag);
  void open_an_iteration(std::int64_t time);

  const int traffic_classes_;
  std::mutex mutex_;
  std::optional<Directive> directive_;
  Nanoseconds lapses_{0};
  std::optional<SlotTimer> slot_timer_;
  bool has_warned_ = false;
  std::uint8_t iteration_ = 0;
  std::size_t bulk_so_far_ = 0;
  std::size_t bulk_of_the_last_iteration_ = 0;

  std::atomic<double> nanoseconds_per_byte_{0};
  std::atomic<std::int64_t> silence_{0};  // 0 with no turns.
  std::atomic<std::int64_t> open_sends_{0};
  std::atomic<std::int64_t> busy_at_{0};
  std::atomic<std::int64_t> opens_at_{0};
};

}  // namespace echelon::plugin
