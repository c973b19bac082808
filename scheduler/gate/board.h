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
  std::atomic<T>* operator->() { return &value_; }

 private:
  static_assert(std::atomic<T>::is_always_lock_free);
  std::atomic<T> value_{};
};

/// What the processes on a NIC tell each other. All zeros is an empty board.
///
/// Any bytes are a valid board: it holds no pointer, and a mask has just the bits of its array. Each process
/// keeps its true state to itself and only copies it here, so a wrong board can spoil the order and nothing
/// else. Times are nanoseconds on the host's monotonic clock.
struct Board {
  static constexpr int kVersion = 2;  ///< Raised with any change of layout or meaning.
  static constexpr std::size_t kParts = 16;
  static constexpr std::size_t kSeats = 256;

  /// A connection that has bytes ready or in flight.
  struct alignas(64) Seat {
    Relaxed<std::uint32_t> in_flight;
    Relaxed<std::uint32_t> ready;
    Relaxed<std::uint32_t> communicator;
    Relaxed<std::uint32_t> scale;
    Relaxed<std::uint8_t> level;
    Relaxed<std::uint8_t> is_at_its_limit;
    Relaxed<std::int64_t> urgency;
    Relaxed<std::uint64_t> passed_over_since;  ///< A reading of `acknowledged`.
    Relaxed<std::int64_t> waiting_since;
    Relaxed<std::int64_t> last_asked;
    Relaxed<std::int64_t> last_progress;
  };

  /// Written by one process alone, so one that is frozen finds it as it left it.
  struct Part {
    std::array<Relaxed<std::uint64_t>, kSeats / 64> taken;
    Relaxed<std::int64_t> served_at;

    alignas(64) Relaxed<std::uint32_t> communicators;
    Relaxed<std::uint32_t> levels;  ///< A bit for each that they have used.
    Relaxed<std::int64_t> most_urgent;
    Relaxed<std::int64_t> least_urgent;

    Relaxed<std::int64_t> measured_at;
    Relaxed<std::uint64_t> budget;  ///< 0 until it has measured one.
    Relaxed<std::uint64_t> bytes_per_second;

    std::array<Seat, kSeats> seats;

    template <typename Visitor>
    void for_each_seat(Visitor visit) const {
      for (std::size_t word = 0; word < taken.size(); ++word) {
        for (std::uint64_t bits = *taken[word]; bits != 0; bits &= bits - 1)
          visit(seats[64 * word + std::countr_zero(bits)]);
      }
    }
  };

  template <typename Visitor>
  void for_each_part(Visitor visit) const {
    for (std::uint16_t bits = *present; bits != 0; bits &= bits - 1) visit(parts[std::countr_zero(bits)]);
  }

  /// For a part that no process has.
  void vacate(std::size_t index) {
    present->fetch_and(~(1U << index));
    Part& part = parts.at(index);
    for (Relaxed<std::uint64_t>& word : part.taken) word.set(0);
    part.communicators.set(0);
    part.budget.set(0);
    changes->fetch_add(1);
  }

  Relaxed<std::uint16_t> present;  ///< A bit for each part.
  Relaxed<std::uint32_t> changes;  ///< Counts changes of the parts' communicators.

  alignas(64) Relaxed<std::uint64_t> acknowledged;  ///< Bytes so far.
  Relaxed<std::uint64_t> offered;                   ///< Bytes that have become ready so far.
  Relaxed<std::uint8_t> is_unqueued;                ///< The last chunk that filled a gap met no queue.
  Relaxed<std::int64_t> drained_at;                 ///< When the NIC should have sent all that it was given.

  std::array<Part, kParts> parts;
};

/// Whether a time from the board is within `span` of `now`. It may be any number.
constexpr bool is_recent(std::int64_t time, std::int64_t now, std::int64_t span) {
  return static_cast<std::uint64_t>(now) - static_cast<std::uint64_t>(time) + span <=
         2 * static_cast<std::uint64_t>(span);
}

}  // namespace echelon
