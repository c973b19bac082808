#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstdint>

namespace echelon {

/// A number that other threads and processes may read at any time. Nothing is ordered by it.
template <typename T>
class Relaxed {
 public:
  T operator*() const { return value_.load(std::memory_order_relaxed); }
  /// Leaves the cache line shared if nothing changes.
  void set(T value) {
    if (**this != value) value_.store(value, std::memory_order_relaxed);
  }
  /// Returns the sum.
  T add(T more) { return value_.fetch_add(more, std::memory_order_relaxed) + more; }
  std::atomic<T>* operator->() { return &value_; }

 private:
  static_assert(std::atomic<T>::is_always_lock_free);
  std::atomic<T> value_{};
};

/// What the processes of a job tell each other about one NIC. All zeros is an empty table.
///
/// Any bytes are a valid table: it holds no pointer, a mask has just the bits of its array, and sums wrap. So
/// a wrong table can spoil the order and nothing else. Times are nanoseconds on a clock of the host.
struct GateTable {
  static constexpr int kVersion = 4;  ///< Raised with any change of layout or meaning.
  static constexpr std::size_t kProcesses = 16;
  static constexpr std::size_t kClaims = 64;

  /// The bytes that a communicator is waiting to post.
  struct alignas(64) Claim {
    /// It lapses when the NIC would run dry and a poll is overdue, so a stopped thread holds nobody up.
    Relaxed<std::uint64_t> until;
    Relaxed<std::uint32_t> bytes;
    Relaxed<std::uint32_t> poll_interval;
    Relaxed<std::int64_t> deadline;  ///< This and the next two are a Priority.
    Relaxed<std::uint32_t> scope;
    Relaxed<std::uint8_t> level;
    Relaxed<std::uint8_t> leads_its_scope;  ///< Other scopes heed no other, so there is no circle of claims.
    Relaxed<std::uint64_t> turn_began;      ///< Among equals, the earliest comes first.
  };

  /// Written by one process alone.
  struct Process {
    alignas(64) Relaxed<std::uint64_t> in_flight;

    alignas(64) Relaxed<std::uint64_t> used_claims;  ///< A bit for each.
    Relaxed<std::uint32_t> communicators;
    Relaxed<std::uint32_t> levels;  ///< A bit for each that they have used.
    Relaxed<std::int64_t> most_urgent;
    Relaxed<std::int64_t> least_urgent;
    Relaxed<std::uint32_t> vote;  ///< Only in a job's table for its whole host.

    std::array<Claim, kClaims> claims;
  };

  template <typename Visitor>
  void for_each_process(Visitor visit) const {
    for (std::uint16_t bits = *present; bits != 0; bits &= bits - 1) visit(processes[std::countr_zero(bits)]);
  }

  template <typename Visitor>
  void for_each_claim(Visitor visit) const {
    for_each_process([&](const Process& process) {
      for (std::uint64_t bits = *process.used_claims; bits != 0; bits &= bits - 1)
        visit(process.claims[std::countr_zero(bits)]);
    });
  }

  std::uint64_t in_flight() const {
    std::uint64_t total = 0;
    for_each_process([&](const Process& process) { total += *process.in_flight; });
    return total;
  }

  /// For a slot that no process has.
  void vacate(std::size_t slot) {
    present->fetch_and(~(1U << slot));
    Process& process = processes.at(slot);
    process.in_flight.set(0);
    process.used_claims.set(0);
    process.communicators.set(0);
    process.vote.set(0);
    changes->fetch_add(1);
  }

  Relaxed<std::uint16_t> present;  ///< A bit for each process.
  Relaxed<std::uint32_t> changes;  ///< Counts changes of their communicators.

  alignas(64) Relaxed<std::uint64_t> drained_at;  ///< When the link should have sent all that was posted.
  Relaxed<std::uint64_t> claimed_until;           ///< No claim lasts longer.
  Relaxed<std::uint64_t> acknowledged;            ///< Bytes so far.
  Relaxed<std::uint64_t> empty_at;                ///< That count, when nothing was last in flight.

  std::array<Process, kProcesses> processes;
};

/// How far one of a table's times or counts is past another. They may be any numbers.
constexpr std::int64_t beyond(std::uint64_t later, std::uint64_t earlier) {
  return static_cast<std::int64_t>(later - earlier);
}

}  // namespace echelon
