#pragma once

#include "workload/compute/gpu.h"
#include "workload/compute/gpu_calibration.h"

namespace echelon {

/// What some kernels ask of one GPU, and how long they keep it busy.
struct Work {
  double seconds = 0;
  double arithmetic_seconds = 0;  ///< The part that is not spent waiting for memory.
  double flops = 0;
  double bytes = 0;
  double kernels = 0;

  friend Work operator+(const Work& a, const Work& b) {
    return {a.seconds + b.seconds, a.arithmetic_seconds + b.arithmetic_seconds, a.flops + b.flops,
            a.bytes + b.bytes, a.kernels + b.kernels};
  }
  friend Work operator*(double times, const Work& work) {
    return {times * work.seconds, times * work.arithmetic_seconds, times * work.flops, times * work.bytes,
            times * work.kernels};
  }
};

struct Passes {
  Work forward;
  Work backward;

  friend Passes operator+(const Passes& a, const Passes& b) {
    return {a.forward + b.forward, a.backward + b.backward};
  }
  friend Passes operator*(double times, const Passes& passes) {
    return {times * passes.forward, times * passes.backward};
  }
};

/// One rank's, for a micro-batch.
struct ModelWork {
  Passes layer;  ///< With what is recomputed. In a CNN, the mean one.
  Passes head;
  Work optimizer;  ///< Of a mean stage, for an iteration.
};

// The job must have a model.

bool uses_flash_attention(const Description& job, const Gpu& gpu);
/// Those that a rank of a mean stage computes with, and those whose optimizer state it keeps.
double parameters_of_a_rank(const Description& job);
double parameters_updated(const Description& job);
ModelWork work_of(const Description& job, const Gpu& gpu, const TimeConstants& constants);

}  // namespace echelon
