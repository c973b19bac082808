#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/units.h"

namespace echelon {

/// What a process's connections through one NIC share: an allowance of further paths, and a count of what
/// they deliver. A connection's first path is its own, and is not counted. Thread-safe.
class NicPaths {
 public:
  static constexpr std::size_t kMostForANic = 128;
  static constexpr std::size_t kUsualForAPair = 16;
  static constexpr std::size_t kUsualForAConnection = 8;

  /// `wanted` is the number of paths for each pair of NICs, if the user has given one.
  NicPaths(BitRate nominal, std::optional<std::size_t> wanted, bool is_nominal_true = true)
      : nominal(nominal), is_nominal_true(is_nominal_true), wanted(wanted) {}

  void join(const std::string& peer);
  void leave(const std::string& peer);
  /// A connection's share of the further paths to its peer's NIC, as far as any are left. It has `own`
  /// already, and carries `part` of what the NIC does while it is busy.
  std::size_t borrow(const std::string& peer, std::size_t own, double part = 1);
  void give_back(std::size_t paths);
  bool has_lent() const { return lent_.load(std::memory_order_relaxed) > 0; }

  /// Connections then use no further path, though they keep those that they have for a while. The latest
  /// send decides for all. A job's bar does not hold against a number of paths that the user has given.
  void keep_to_one_path(bool is_baseline, bool is_barred) {
    const bool does = is_baseline || (is_barred && !wanted);
    if (keeps_to_one_path() != does) keeps_to_one_path_.store(does, std::memory_order_relaxed);
  }
  bool keeps_to_one_path() const { return keeps_to_one_path_.load(std::memory_order_relaxed); }
  /// Tells a comparison's pair of blocks from the one before. The latest send decides this too.
  void set_pair(bool is_odd) {
    if (is_in_an_odd_pair() != is_odd) is_in_an_odd_pair_.store(is_odd, std::memory_order_relaxed);
  }
  bool is_in_an_odd_pair() const { return is_in_an_odd_pair_.load(std::memory_order_relaxed); }

  const BitRate nominal;
  const bool is_nominal_true;
  const std::optional<std::size_t> wanted;
  std::atomic<std::uint64_t> delivered{0};
  std::atomic<int> busy_choosers{0};

 private:
  std::mutex mutex_;
  std::map<std::string, std::size_t> connections_;  // By peer.
  std::atomic<std::size_t> lent_{0};
  std::atomic<bool> keeps_to_one_path_{false};
  std::atomic<bool> is_in_an_odd_pair_{false};
};

}  // namespace echelon
