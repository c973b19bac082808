#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "sim/search/plan_search.h"

namespace echelon::cluster {

/// What the simulator expects of a job under a new plan.
struct Prediction {
  std::string job;
  int ranks = 0;
  Seconds unplanned_iteration{0};
  double gain = 1;
};

/// Keeps a plan for each of a cluster's jobs as they come, go and change. A change replans only the jobs
/// that share links with it, so its cost does not grow with the cluster.
class ClusterPlanner {
 public:
  struct Abilities {
    bool takes_plans = true;
    bool has_classes = true;
  };

  struct Replan {
    std::string around;
    std::set<std::string> jobs;  ///< All whose plans it may have changed.
    /// For the jobs that were planned together. Empty if they are left to themselves.
    std::vector<Prediction> predictions;
    double gain = 1;  ///< Predicted, over fair sharing, for the jobs that were simulated.
    bool was_interrupted = false;
  };

  /// The options must have classes.
  ClusterPlanner(Topology topology, sim::SearchOptions options);

  const Topology& topology() const { return scenario_.topology; }
  int classes() const { return options_.classes.value(); }
  const Job& job(const std::string& name) const { return entries_.at(name).job; }
  const JobPlan& plan_of(const std::string& name) const { return entries_.at(name).plan; }

  /// Adds or replaces a job. A new one starts from `inherited`, the parts of an earlier coordinator's plan.
  /// Throws InputError, and then changes nothing.
  void put(Job job, Abilities abilities, const std::vector<JobPlan>& inherited = {});
  void remove(const std::string& name);
  /// Leaves the job to itself until a neighbour comes or goes. A new report would only bring the same plan
  /// back.
  void withdraw(const std::string& name);

  bool has_work() const { return !pending_.empty(); }
  /// For the latest arrival or departure, so that a new job never waits behind a backlog; then for the rest
  /// in turn. Work for a job that has a plan is put off as soon as `has_an_arrival` says so.
  Replan replan(const std::function<bool()>& has_an_arrival = {});
  /// Those that share a link with it, the most contention first.
  std::vector<std::string> neighbours_of(const std::string& name) const;

 private:
  struct Entry {
    Job job;
    Abilities abilities;
    JobPlan plan;
    double work;  // Of simulating an iteration.
    bool is_planned;
    bool is_withdrawn;
    std::vector<LinkIndex> links;
    int interruptions = 0;
  };

  std::map<std::string, double> contention_of(const std::string& name) const;
  /// The share of its contention that comes from jobs outside the group. It could gain at their cost.
  double unseen_share(const std::string& name, const std::vector<std::string>& group) const;
  void clear_plan(const std::string& name);
  void forget(const std::string& name, bool is_urgent);
  void mark_pending(const std::string& name, bool is_urgent);
  std::vector<std::string> group_around(const std::string& name) const;
  void search_around(Replan& replan, sim::SearchOptions options);
  void end_slots_around(const std::string& name, std::set<std::string>& changed);

  Scenario scenario_;  // Its jobs are those being simulated.
  sim::SearchOptions options_;
  std::map<std::string, Entry> entries_;
  /// The share of each link's time that each job would take alone.
  std::unordered_map<LinkIndex, std::map<std::string, double>> users_;
  std::vector<std::string> pending_;
};

}  // namespace echelon::cluster
