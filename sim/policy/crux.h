#pragma once

#include <vector>

namespace echelon {

/// A job as Crux sees it (Cao et al., SIGCOMM 2024).
struct CruxJob {
  double intensity = 0;         ///< Its computation in an iteration, over its time on its busiest link.
  double correction = 1;        ///< The paper's k: what it gains by going first, against the reference job.
  std::vector<int> neighbours;  ///< The jobs that it shares a link with.
};

/// Each job's priority level, 0 being the highest. Jobs go by correction x intensity. With too few
/// levels, the cut is the one that keeps apart the neighbours with the most intensity to lose.
std::vector<int> crux_levels(const std::vector<CruxJob>& jobs, int levels);

}  // namespace echelon
