#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_map>

#include "cluster/planning/directive_search.h"

namespace echelon::cluster {

using namespace sim;

/// Keeps a directive for each of a cluster's jobs as they come, go and change. A change replans only the jobs
/// that share links with it, so its cost does not grow with the cluster.
class ClusterPlanner {
 public:
  struct Replan {
    std::string around;
    std::vector<Directive> directives;  ///< All that it may have changed.
    double gain = 1;                    ///< Predicted, over fair sharing, for the jobs that were simulated.
    bool was_interrupted = false;
  };

  /// The options must have classes.
  ClusterPlanner(Topology topology, SearchOptions options);

  const Topology& topology() const { return scenario_.topology; }

  /// Adds or replaces a job. With `standing`, a directive from an earlier coordinator, it keeps that for now.
  /// Throws InputError, and then changes nothing.
  void put(Job job, bool has_classes, const std::optional<Directive>& standing = {});
  void remove(const std::string& name);

  bool has_work() const { return !pending_.empty(); }
  /// For the latest arrival or departure, so that a new job never waits behind a backlog; then for the rest
  /// in turn. Work for a job that has a plan is put off as soon as `has_an_arrival` says so.
  Replan replan(const std::function<bool()>& has_an_arrival = {});
  /// Those that share a link with it, the most contention first.
  std::vector<std::string> neighbours_of(const std::string& name) const;

 private:
  struct Entry {
    Job job;
    Party party;
    Seconds iteration;
    double work;  // Of simulating an iteration.
    bool is_planned;
    std::vector<LinkIndex> links;
    int interruptions = 0;
  };

  std::map<std::string, double> contention_of(const std::string& name) const;
  /// Whether the group has most of its rivals. If not, it could gain at the cost of those left out.
  bool is_seen_whole(const std::string& name, const std::vector<std::string>& group) const;
  void forget(const std::string& name, bool is_urgent);
  void mark_pending(const std::string& name, bool is_urgent);
  std::vector<std::string> group_around(const std::string& name) const;
  void search_around(Replan& replan, std::set<std::string>& changed, SearchOptions options);
  void end_turns_around(const std::string& name, std::set<std::string>& changed);

  Scenario scenario_;  // Its jobs are those being simulated.
  SearchOptions options_;
  std::map<std::string, Entry> entries_;
  /// The share of each link's time that each job would take alone.
  std::unordered_map<LinkIndex, std::map<std::string, double>> users_;
  std::vector<std::string> pending_;
};

}  // namespace echelon::cluster
