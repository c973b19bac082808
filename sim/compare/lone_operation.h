#pragma once

#include "scheduler/scenario/scenario.h"

namespace echelon::sim {

/// Times one operation at a time on the first GPUs of an otherwise idle cluster, as nccl-tests would.
/// A `send` is a ring of sends.
class LoneOperation {
 public:
  /// Throws InputError if the topology has too few GPUs.
  LoneOperation(Topology topology, TransferKind kind, int ranks);
  Seconds time_of(Bytes size);

 private:
  Scenario scenario_;
  TransferKind kind_;
  int ranks_;
};

}  // namespace echelon::sim
