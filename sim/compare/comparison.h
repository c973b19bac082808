#pragma once

#include <algorithm>
#include <memory>

#include "sim/policy/policy.h"
#include "sim/search/plan_search.h"

namespace echelon::sim {

struct ComparisonOptions {
  std::vector<Policy> policies = {Policy::fair, Policy::echelon};
  SearchOptions search;  ///< Its `classes` say how every policy is enforced.
  /// Further runs with other seeds and start times, and with 5% jitter unless the scenario has its own.
  int trials = 0;
  bool steers = false;  ///< `echelon` pins each connection to a path of its choice, which the plugin cannot.
  std::optional<std::size_t> paths;  ///< As ECHELON_PATHS, for the policies that the plugin enforces.
  bool predicts_the_default = false;
  /// Plans are then still searched for in the flow model. There is one draw of the hash, and no ideal run.
  bool in_packets = false;
  std::optional<int>
      warm_up;  ///< As in Trial. Absent: what the plugin needs, if any policy learns or spreads.
  const Draws* draws = nullptr;
  std::function<void(const std::string& stage, double share)> on_progress;
};

struct PolicyRun {
  Policy policy = Policy::fair;
  std::shared_ptr<const Model> model;  ///< Its own, where the policy chooses paths.
  Scheduling scheduling;
  Outcome outcome;
  std::optional<Outcome> ideal;  ///< For `echelon` under the plugin: the same policy in the fluid model.
  std::vector<Outcome> trials;
  std::vector<Outcome> redrawn;  ///< Under ECMP: with other draws of the hash, and the same order.
  Seconds planning{0};           ///< Wall-clock times.
  Seconds simulating{0};
};

/// A change that would help, found by simulating it.
struct Advice {
  enum class Kind {
    paths,
    plan,
    switch_priorities,
    time_slots,
    fsdp_communicator,
    placement,
    rank_order,
    spraying,
    bandwidth,
    slow_rank,
    slow_link
  };
  Kind kind;
  std::string change;
  double gain;  ///< Over the default deployment; for `paths`, which that has, over fair sharing.
};

struct Comparison {
  std::optional<int> classes;
  double floor = 0;
  Trial trial;
  PolicyRun fair;
  std::vector<PolicyRun> runs;  ///< As asked for.
  /// What the plugin does with no plan, and what its paths give with no order where it opens any.
  std::optional<PolicyRun> deployment;
  std::optional<PolicyRun> paths_alone;
  std::vector<Advice> advice;  ///< Largest first.
  double ceiling = 0;          ///< Of `compute_load`.

  /// The same bound for `gpu_busy`.
  double busy_ceiling() const {
    return std::min(ceiling * (1.0 * fair.model->rank_count() / fair.model->gpu_count()), 1.0);
  }
};

/// How the plugin would run a model's jobs under any policy but `fair`.
Scheduling scheduling_of(Policy policy, const Model& model, const SearchOptions& options);

/// The scenario must outlive the result. Throws InputError.
Comparison compare_policies(const Scenario& scenario, const ComparisonOptions& options);

}  // namespace echelon::sim
