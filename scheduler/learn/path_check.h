#pragma once

#include <optional>
#include <vector>

#include "base/units.h"
#include "scheduler/learn/votes.h"

namespace echelon {

/// Judges further paths by one rank's iterations. A connection's own trial sees only its NIC, so it can gain
/// at the cost of one that the job waits for. The job is therefore either allowed further paths or barred
/// from them, and changes sides when it is slower than it was on the other. Not thread-safe.
class PathCheck {
 public:
  explicit PathCheck(Votes& votes) : votes_(votes) {}

  /// For a new pattern, of which nothing is known. Where sizes vary, its best is no measure of the rest.
  void restart(bool has_sizes);
  void add(Seconds iteration);

  /// Whether a change of sides may still be slowing the job.
  bool is_unsettled() const { return is_unsettled_; }

 private:
  /// What has been measured since the job last changed sides.
  struct Side {
    std::optional<Seconds> iteration;
    Seconds time{0};
    int slower_in_a_row = 0;
    std::vector<Seconds> window;
    Seconds window_time{0};
  };

  void follow_the_votes();
  bool should_change_sides(Seconds median);

  Votes& votes_;
  bool is_barred_ = false;
  bool is_unsettled_ = false;
  bool has_sizes_ = false;
  int changes_ = 0;
  Side side_;
  std::optional<Seconds> on_the_other_side_;  // An iteration's length.
};

}  // namespace echelon
