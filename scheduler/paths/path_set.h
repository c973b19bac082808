#pragma once

#include <array>
#include <bitset>

#include "scheduler/paths/nic_paths.h"
#include "scheduler/paths/path_chooser.h"
#include "scheduler/paths/spread_trial.h"

namespace echelon {

/// One connection's paths in one traffic class: which should exist, and which takes each chunk. A transport
/// opens and closes further paths as their states ask. Not thread-safe, and reads no clock.
class PathSet {
 public:
  static constexpr std::size_t kMostPaths = PathChooser::kMostPaths;
  /// A transport need not report progress while less is in flight.
  static constexpr std::uint64_t kSustainedBytes = 32 << 10;
  /// Replacing a queue pair stops its connection for some milliseconds.
  static constexpr Nanoseconds kBetweenRehashes = std::chrono::seconds(1);

  enum class State : std::uint8_t { closed, to_open, open, to_close };

  /// `peer` names the other NIC. The first `lasting` paths always exist.
  PathSet(NicPaths& nic, std::string peer, std::size_t lasting = 1);
  PathSet(const PathSet&) = delete;
  ~PathSet();

  void set_fabric(Fabric fabric) { fabric_ = fabric; }
  /// These two are as for SpreadTrial.
  void set_round_trip(Seconds shortest) { trial_.set_round_trip(shortest); }
  bool is_far() const { return trial_.is_far(); }
  /// `bytes` have arrived since the last call. `was_busy` is as for SpreadTrial.
  void on_progress(std::uint64_t bytes, bool was_busy, Nanoseconds now);

  /// In place of that, for a transport that hears of each chunk. The first is one that meets none in flight.
  void on_first_chunk(Nanoseconds now) { on_progress(0, false, chunk_done_at_ = now); }
  void on_chunk_done(std::uint64_t bytes, bool has_more_in_flight, Nanoseconds now);

  /// Whether chunks should go through the chooser.
  bool spreads() const { return further_ > 0 && !keeps_to_one_path_; }
  PathChooser& chooser() { return chooser_; }

  /// A path is to close only once its chunks are done.
  State state(std::size_t path) const;
  /// Whether any path is to open or close.
  bool has_changes() const;
  void on_opened(std::size_t path);
  void on_closed(std::size_t path);
  /// For paths that may have failed unnoticed. Each is closed, and another opened in its place.
  void replace_idle_paths();

  /// Whether a lasting path should move to a new port, as in a new launch. A comparison asks for that with
  /// each pair of blocks, or it would measure the luck of one hash.
  bool wants_a_rehash(std::size_t path) const { return to_rehash_[path]; }
  void on_rehashed(std::size_t path) { to_rehash_[path] = false; }

 private:
  void replace(std::size_t path);
  void on_new_pair(Nanoseconds now);

  NicPaths& nic_;
  const std::string peer_;
  const std::size_t lasting_;
  Fabric fabric_ = Fabric::one_path;
  SpreadTrial trial_;
  PathChooser chooser_{nic_.busy_choosers};
  std::size_t further_ = 0;
  Nanoseconds chunk_done_at_{0};
  bool has_stayed_busy_ = false;

  bool keeps_to_one_path_ = false;  // These two are as the NIC said at the latest progress.
  bool is_in_an_odd_pair_ = nic_.is_in_an_odd_pair();
  bool was_busy_in_the_pair_ = false;
  std::bitset<kMostPaths> to_rehash_;
  int baseline_lead_ = 0;  // Rehashes in a baseline's block, less those in the other side's.
  Nanoseconds next_rehash_{0};
  std::array<State, kMostPaths> states_{};
};

}  // namespace echelon
