#pragma once

#include <list>

#include "cluster/plan_store.h"
#include "cluster/planning/plan_review.h"
#include "cluster/planning/reported_job.h"

namespace echelon::cluster {

using ReportsByJob = std::map<std::string, JobReports>;

/// A coordinator's work for as long as it leads. It starts from the plans that stand, so a takeover disturbs
/// no job.
class Term {
 public:
  /// Throws EtcdError.
  Term(Etcd& etcd, const Keys& keys, const Etcd::Leadership& leadership, const Topology& topology,
       const ScenarioOptions& reading, const sim::SearchOptions& options);

  std::int64_t revision() const { return revision_; }
  bool has_work() const { return !stale_.empty() || planner_.has_work(); }
  void on_change(const std::string& job) { stale_.insert(job); }
  void on_measurement(const std::string& job, const Measurement& measurement);

  /// Takes in what has changed, and replans around one job, while `catch_up` brings in later changes. Throws
  /// EtcdError, and may then be called again.
  void step(const ReportsByJob& reports, const std::function<void()>& catch_up);

 private:
  struct Known {
    std::vector<std::string> hosts;  // By rank, as their agents name them.
    std::size_t tasks = 0;
    std::uint64_t fingerprint = 0;  // Of the plan that is published.
  };

  struct Review {
    PlanReview review;
    std::uint64_t plan;  // The id that the present stage's measurements have.
  };

  std::size_t tasks_of_its_users_others(const std::string& job) const;
  void take_in(const std::string& job, const JobReports& reports);
  void drop(const std::string& job, const std::string& why);
  void replan(const std::function<void()>& catch_up);
  void end_review_of(const std::string& job);
  void advance_reviews();
  void publish(const std::string& job, std::uint64_t id = 0, bool is_control = false);

  const std::int64_t revision_;
  const ScenarioOptions& reading_;
  const double floor_;
  PlanStore store_;
  ClusterPlanner planner_;
  std::set<std::string> stale_;
  std::map<std::string, Known> known_;  // The jobs that the planner has.
  std::list<Review> reviews_;
  std::uint64_t last_id_;
  StatusLog status_;
};

}  // namespace echelon::cluster
