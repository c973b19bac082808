#pragma once

#include "nccl-plugin/base/settings.h"
#include "scheduler/learn/learner.h"

namespace echelon::plugin {

/// Logs what the trials and a comparison have measured, and what was decided, whenever that changes.
class TrialLog {
 public:
  TrialLog(const Settings& settings, const Learner& learner, const Votes& votes)
      : settings_(settings), learner_(learner), votes_(votes) {}

  void update(bool is_order_given);
  /// For when the last communicator has closed.
  void conclude() const;
  /// The order in force: "trial" until there is an outcome, and then "learned", "given", "roles" or "none".
  std::string_view order() const;
  bool keeps_to_one_path() const { return settings_.paths ? settings_.paths == 1 : votes_.bars_paths(); }

 private:
  void tell_of_the_order();
  void tell_of_the_paths();
  std::string comparison() const;
  /// A user who asks for a comparison sees it once for the job, whatever NCCL_DEBUG is.
  void tell(const std::string& message) const;

  const Settings& settings_;
  const Learner& learner_;
  const Votes& votes_;
  bool is_order_given_ = false;
  std::optional<Mode> order_;
  bool bars_paths_ = false;
  std::size_t next_pairs_ = PairedGain::kFewestPairs;
};

}  // namespace echelon::plugin
