#pragma once

#include <vector>

#include "base/units.h"
#include "scheduler/learn/votes.h"

namespace echelon {

/// Vetoes paths if one rank's iterations become slower than they were with one. A connection sees only what
/// its own NIC delivers, while the marks that its paths cause may slow the job elsewhere. Not thread-safe.
class PathEvidence {
 public:
  explicit PathEvidence(Votes& votes) : votes_(votes) {}

  /// For a new pattern.
  void restart();
  /// For each iteration that tried no order.
  void add(std::uint64_t iteration, bool had_one_path, Seconds length);
  /// Of the iterations that paths are judged against. Zero if there were too few.
  Seconds with_one_path() const { return baseline_.mean; }
  /// Call it when a round begins, which clears all vetoes. This one stands for as long as one path is faster
  /// than paths were.
  void renew_the_veto();

 private:
  struct Summary {
    Seconds mean{0};
    Seconds median{0};

    static Summary of(const std::vector<Seconds>& lengths);
  };

  void judge_a_window();

  Votes& votes_;
  Summary baseline_;
  bool has_one_path_ = false;
  std::vector<Seconds> window_;  // Of iterations with that many.
  int slower_in_a_row_ = 0;      // Windows.
  Seconds vetoed_at_{0};         // The mean with paths, if this rank has vetoed them,
  Seconds since_the_veto_{0};    // and the latest mean without.
};

}  // namespace echelon
