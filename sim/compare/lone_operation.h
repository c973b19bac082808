#pragma once

#include "workload/scenario/scenario.h"

namespace echelon::sim {

/// Times one operation at a time on the first GPUs of an otherwise idle cluster, as nccl-tests would.
/// A `send` is a ring of sends.
class LoneOperation {
 public:
  /// Throws InputError if the topology has too few GPUs.
  LoneOperation(Topology topology, TransferKind kind, int ranks);
  /// On these GPUs, which must be able to reach each other. With several `groups`, equal runs of the GPUs
  /// each have an operation of their own at the same time, and the time is the slowest's.
  LoneOperation(Topology topology, TransferKind kind, std::vector<GpuIndex> gpus, int groups = 1);

  void use_packets(std::function<void(double)> on_progress) {
    in_packets_ = true;
    on_progress_ = std::move(on_progress);
  }

  Seconds time_of(Bytes size) { return times_of({size})[0]; }
  std::vector<Seconds> times_of(const std::vector<Bytes>& sizes);

 private:
  Scenario scenario_;
  TransferKind kind_;
  std::vector<GpuIndex> gpus_;
  int groups_ = 1;
  bool in_packets_ = false;
  std::function<void(double)> on_progress_;
};

}  // namespace echelon::sim
