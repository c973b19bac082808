#pragma once

#include <map>
#include <set>

#include "sim/compare/comparison.h"

namespace echelon::sim {

/// The jobs of a stream that are running, and how long an iteration of each takes beside the others. When a
/// job comes or goes, a few iterations are simulated of those that share links with it, and their pace then
/// holds.
class RunningJobs {
 public:
  RunningJobs(const Scenario& scenario, Policy policy, const ComparisonOptions& options);

  struct Running {
    Job job;
    double compute = 0;  ///< GPU-seconds in an iteration.
    Seconds alone{0};
    Seconds iteration{0};
    Seconds simulated{0};  ///< The part of `alone` that is not left out.
    JobOrder learned;
    std::map<LinkIndex, double> link_shares;  ///< Of its time alone, for which it keeps each link busy.
    std::set<std::size_t> rivals;
  };

  void add(std::size_t number, Job job);
  void remove(std::size_t number);
  /// Brings each job's `iteration` up to date.
  void settle();
  const std::map<std::size_t, Running>& all() const { return running_; }

 private:
  void measure(const std::set<std::size_t>& jobs, const std::set<std::size_t>& background);
  Scheduling schedule(const Model& model) const;

  Scenario site_;  // Its jobs are those of the latest measurement.
  Policy policy_;
  SearchOptions search_;
  PathOptions paths_;
  std::map<std::size_t, Running> running_;
  std::set<std::size_t> changed_;
};

}  // namespace echelon::sim
