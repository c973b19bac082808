#pragma once

#include "workload/compute/gpu_catalogue.h"

namespace echelon {

/// The time of one all-reduce among a job's tensor shards, roughly.
Seconds exchange_time(const Training& job, const Topology& topology, const std::vector<GpuIndex>& placement);

/// Sets the times that the job does not state. It must have a model.
void estimate_times(Description& job, const Gpu& gpu, const TimeConstants& constants, Seconds exchange);

/// The same, with the GPU of the job's first rank.
void estimate_times(Description& job, GpuCatalogue& catalogue, const Topology& topology,
                    const Hardware& hardware, const std::vector<GpuIndex>& placement);

/// What computing asks of a GPU at its highest clock. The defaults are for a job with no model.
struct Activity {
  double arithmetic = 0.5;  ///< These two are shares of the GPU's peaks.
  double memory = 0.35;
  double clock_bound = 0.85;  ///< The share of the time that grows as the clock falls.
};
Activity activity_of(const Description& job, const Gpu& gpu, const TimeConstants& constants);

/// The weights, gradients, optimizer state and activations of a stage's rank. Buffers come on top.
Bytes memory_of(const Description& job, const Gpu& gpu, int stage);

}  // namespace echelon
