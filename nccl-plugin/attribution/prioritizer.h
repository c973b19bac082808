#pragma once

#include <set>

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/hints/hints.h"
#include "nccl-plugin/tags/active_plan.h"
#include "nccl-plugin/telemetry/watched.h"

namespace echelon::plugin {

/// Gathers what is known of an operation from the settings, the hints, the plan and the learner, and has
/// decide() give its priority. Its const calls are thread-safe, and the others take turns.
class Prioritizer {
 public:
  /// A plan file that cannot be used costs a warning, never the job.
  Prioritizer(const Settings& settings, ActivePlan& plan);

  /// What the order comes from, for the log.
  const std::string& summary() const { return summary_; }
  /// The same for the jobs of one plan file; otherwise the job's name, which may be empty.
  const std::string& job() const { return job_; }
  bool is_ordering() const { return ordering_.is_on; }
  /// Sends are ordered only where the learner's trials say so, or a coordinator does.
  bool needs_evidence() const { return needs_evidence_; }
  /// A plan file or hints give the order, so none is learned.
  bool is_order_given() const { return is_order_given_; }

  /// For what no plan or trial can have covered.
  void prioritize_by_role(Tag& tag) const;
  /// `facts` has the operation, its size and its role. It also sets the handling and the source of `watched`.
  void prioritize(OperationFacts facts, const Hints& hints, const Cursor::Advice& advice, Watched& watched,
                  Tag& tag);

 private:
  void load_the_plan_file(const Settings& settings);
  void warn_of_a_miss(const SeenOperation& operation, const std::string& ambiguity);

  ActivePlan& plan_;
  Ordering ordering_;
  const std::uint32_t own_scope_ = ordering_.scope;
  const bool takes_deadlines_;
  bool needs_evidence_;
  bool is_order_given_ = false;
  std::string summary_;
  std::string job_;
  std::set<CommunicatorId> warned_of_;
};

}  // namespace echelon::plugin
