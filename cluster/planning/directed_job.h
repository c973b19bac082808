#pragma once

#include "scheduler/messages/directive.h"
#include "sim/engine/model.h"
#include "workload/timeline/job_order.h"

namespace echelon::cluster {

using namespace sim;

/// What the plugin makes of a directive in one job, which otherwise goes by its roles.
class DirectedJob {
 public:
  DirectedJob(const Model& model, int job);

  /// Those of its traffic between hosts, most urgent first.
  const std::vector<Role>& roles() const { return roles_; }
  /// A silence by which every rank can tell that an iteration opens. Without one the job cannot take turns.
  std::optional<Seconds> silence() const { return silence_; }
  /// Whether every rank can tell from its operations alone how far through the iteration's bulk it is.
  bool can_hasten() const { return can_hasten_; }
  /// The slowest of its NICs.
  BitRate nic_rate() const { return nic_rate_; }

  JobOrder order_under(const Directive& directive) const;

 private:
  struct Crossing {
    TaskIndex task;
    Role role;
    bool opens = false;
    std::size_t quarter = 3;
  };

  void find_quarters();
  void find_opening();

  const JobModel& job_;
  std::vector<Crossing> crossings_;
  std::vector<Role> roles_;
  std::optional<Seconds> silence_;
  bool can_hasten_ = false;
  BitRate nic_rate_{kInfinity};
};

/// The directive that changes nothing.
Directive local_directive(const std::string& job, int traffic_classes);

}  // namespace echelon::cluster
