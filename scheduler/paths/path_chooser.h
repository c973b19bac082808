#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/units.h"

namespace echelon {

/// Sends each chunk where it will arrive soonest, judged from how long earlier ones took. A path delivers its
/// chunks in order.
///
/// All paths share one window. It keeps chunks back until there is news to choose by, and keeps many paths
/// from queueing more in a switch than one would. Reads no clock.
class PathChooser {
 public:
  static constexpr std::size_t kMostPaths = 16;

  /// `busy` counts the NIC's choosers that have chunks in flight.
  explicit PathChooser(std::atomic<int>& busy) : busy_(busy) {}
  PathChooser(const PathChooser&) = delete;
  ~PathChooser() { busy_ -= chunks_ > 0 ? 1 : 0; }

  /// Gives the first window, which to a far peer would otherwise take dozens of round trips to grow.
  void expect(BitRate rate, Seconds round_trip);
  /// A path that is enabled again starts with no history.
  void enable(std::size_t path);
  /// Its chunks may still finish. With none enabled, path 0 takes all.
  void disable(std::size_t path);
  bool is_idle(std::size_t path) const { return path >= paths_.size() || paths_[path].chunks.empty(); }

  bool is_idle() const { return chunks_ == 0; }

  /// The largest chunk that may go now, which is 0 while the window is full.
  std::uint32_t room() const;
  /// Returns the path for a chunk, with `behind` bytes waiting after it. Only a chunk that has a window
  /// behind it is used to probe a slow path, so the end of a transfer takes the best or an untimed one.
  std::size_t post(std::uint32_t bytes, std::uint64_t behind, Nanoseconds now);
  /// The path's oldest chunk has arrived.
  void on_done(std::size_t path, Nanoseconds now);
  /// The window has to last from one poll to the next.
  void on_poll(Nanoseconds now);

  /// Nobody will see when the chunks now in flight arrive.
  void stop_timing();

  /// Of the enabled paths from `first` on, the one that has carried least since the last call.
  std::optional<std::size_t> take_the_least_used(std::size_t first);

 private:
  struct Chunk {
    Nanoseconds posted;
    std::uint32_t bytes;
    double load;              // Its path's bytes in flight, itself included.
    double delivered_before;  // By all paths.
    bool filled_the_window;
    bool was_first;  // On its NIC or after a pause, so it met little or no queue of ours.
    bool is_timed;
  };

  struct Path {
    bool is_enabled = false;
    std::deque<Chunk> chunks;
    double in_flight = 0;
    double latency = 0;  // These two are smoothed, and 0 until a chunk has arrived.
    double load = 0;
    double carried = 0;
    std::uint64_t last_turn = 0;

    double time_to_arrive(double bytes, Nanoseconds now) const;
  };

  double choosers() const { return std::max(busy_.load(std::memory_order_relaxed), 1); }
  double window() const;
  std::optional<std::size_t> path_to_probe(bool has_time) const;

  std::atomic<int>& busy_;
  std::vector<Path> paths_{1};
  std::size_t chunks_ = 0;
  double in_flight_ = 0;
  double delivered_ = 0;
  double rate_ = 0;  // In bytes a nanosecond.
  double shortest_latency_ = 0;
  double expected_latency_ = 0;
  double poll_interval_ = 0;
  std::optional<Nanoseconds> polled_at_;  // If chunks were in flight.
  std::uint64_t turns_ = 0;
  std::uint64_t probed_at_ = 0;
};

}  // namespace echelon
