#pragma once

#include <span>
#include <string>
#include <vector>

#include "workload/timeline/timeline.h"

namespace echelon {

/// Transfers whose ideal finish times depend on each other (Pan et al., HotNets 2022).
/// The head, members[0], starts at the reference time r, which is also its ideal finish.
struct EchelonFlow {
  std::string name;
  std::vector<TaskIndex> members;    ///< By start time.
  std::vector<Seconds> arrangement;  ///< Each member's ideal finish minus r.

  /// The arrangement function g(D, r).
  std::vector<Seconds> ideal_finishes(Seconds reference) const;
  /// The largest of the members' actual minus ideal finishes. It is not clamped at zero.
  Seconds tardiness(Seconds reference, std::span<const Seconds> finishes) const;
};

/// Groups a job's transfers and derives each group's arrangement from the graph.
///
/// Transfers with the same `flow` name form a group; of the rest, so do the sends between one
/// ordered pair of ranks, and each collective stands alone. A member's ideal finish is the moment
/// its first consumer could start if the whole group had arrived at the reference time.
std::vector<EchelonFlow> derive_echelon_flows(const JobGraph& graph, const Timeline& timeline);

}  // namespace echelon
