#pragma once

#include "sim/search/plan_search.h"

namespace echelon::cluster {

struct Choice {
  std::vector<JobOrder> orders;  ///< By job. Empty if the free jobs are best left to themselves.
  double gain = 1;               ///< Over fair sharing.
  std::vector<Seconds>
      unplanned_iterations;  ///< These two are by job, against leaving the free ones to themselves.
  std::vector<double> job_gains;
};

/// Searches from the jobs' standing orders. What it finds has partly fitted the search's own samples, so it
/// must then beat those orders, and having none, on new ones.
Choice choose_a_plan(const sim::Model& model, const sim::SearchOptions& options);

}  // namespace echelon::cluster
