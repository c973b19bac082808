#pragma once

#include "cluster/service.h"

namespace echelon::cluster {

struct LivePower {
  /// What a scenario says of a job.
  struct KnownJob {
    std::vector<double> reliefs;  ///< By rank: the share of its clock that its slack leaves necessary.
    int iterations = 0;
    std::optional<Seconds> deadline;  ///< From when the job is first seen.
  };

  double budget = 0;
  Seconds interval;
  bool applies = false;
  bool json = false;
  std::map<std::string, KnownJob> known_jobs;
};

/// Prints each step's paces, and has the agents apply them if asked, until a signal ends it.
void keep_within_budget(const LivePower& wanted, const EtcdFlags& etcd);

}  // namespace echelon::cluster
