#pragma once

#include <string>
#include <vector>

#include "base/units.h"
#include "scheduler/operation/transfer_kind.h"

namespace echelon {

constexpr int kMostTrafficClasses = 8;

struct PlannedCommunicator {
  std::string name;
  std::vector<int> ranks;  ///< Global ranks, in the communicator's own order.
};

struct PlannedFlow {
  std::string name;
  Seconds reference{0};  ///< From the iteration's start.
};

struct PlannedTransfer {
  std::string id;
  TransferKind kind = TransferKind::send;
  Bytes size;
  std::size_t communicator = 0;
  int from = 0;  ///< Global ranks; sends only.
  int to = 0;
  std::size_t flow = 0;
  Seconds start{0};         ///< From the iteration's start, with no contention.
  Seconds ideal_finish{0};  ///< From the flow's reference time.
  Seconds slack{0};         ///< The tardiness that leaves the iteration as long as it is.
  int traffic_class = 0;    ///< 0 is the most urgent.
  Seconds offset{0};        ///< What the plan search added to the deadline.
  bool opens_slot = false;  ///< It waits for the job's time slot.
};

/// With no transfers, it leaves the job to itself.
struct JobPlan {
  std::string name;
  int rank_count = 0;
  Seconds iteration{0};  ///< With no contention.

  /// With a period above zero, iterations open when the time of day is `phase` modulo `period`.
  Seconds phase{0};
  Seconds period{0};
  std::vector<PlannedCommunicator> communicators;
  std::vector<PlannedFlow> flows;
  std::vector<PlannedTransfer> transfers;  ///< By start; those of one communicator in its order.

  /// From the iteration's start. A NIC serves the earliest deadline first.
  Seconds deadline(const PlannedTransfer& transfer) const {
    return flows[transfer.flow].reference + transfer.ideal_finish + transfer.slack + transfer.offset;
  }
};

/// The offline search and the coordinator make whole ones. The learner makes its own rank's part of a job's.
struct Plan {
  int traffic_classes = 1;
  std::vector<JobPlan> jobs;
  std::uint64_t id = 0;  ///< The coordinator's number for it, which measurements name.
  /// Ranks only time their iterations by it, and are ordered as if they had none.
  bool is_control = false;
};

}  // namespace echelon
