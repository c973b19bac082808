#pragma once

#include <array>
#include <filesystem>

#include "workload/compute/clock_curve.h"
#include "workload/job/description.h"

namespace echelon {

/// What a data sheet does not say about how fast a framework runs. The defaults are guesses, and no fit's.
struct TimeConstants {
  double matmul = 0.8;  ///< The share of the peak that the largest products reach.
  double depth = 200;  ///< The inner dimension, and the size of the result, at which they reach half of that.
  double area = 1e6;
  double memory = 0.8;     ///< The share of the bandwidth that kernels reach.
  double attention = 0.4;  ///< The share of the peak that flash attention reaches.
  double launch_us = 25;   ///< What the host takes for each kernel.
  double exposed = 0.8;    ///< Of the shards' exchanges inside a host.
  double spread = 0.01;    ///< The standard deviation of the GPUs' speeds.
  double encoder = 1;      ///< These three multiply the times of a family of models.
  double experts = 1;
  double cnn = 1;
};

/// A number that a calibration may fit, and its bounds.
template <typename Owner>
struct Constant {
  const char* key;
  double Owner::*member;
  double least;
  double most;
};

constexpr std::array<Constant<TimeConstants>, 11> kTimeConstants{{
    {"matmul", &TimeConstants::matmul, 0.05, 1},
    {"depth", &TimeConstants::depth, 1, 1e5},
    {"area", &TimeConstants::area, 1e3, 1e9},
    {"memory", &TimeConstants::memory, 0.05, 1},
    {"attention", &TimeConstants::attention, 0.02, 1},
    {"launch_us", &TimeConstants::launch_us, 0.1, 1e3},
    {"exposed", &TimeConstants::exposed, 0.01, 2},
    {"spread", &TimeConstants::spread, 1e-4, 0.2},
    {"encoder", &TimeConstants::encoder, 0.1, 10},
    {"experts", &TimeConstants::experts, 0.1, 10},
    {"cnn", &TimeConstants::cnn, 0.1, 10},
}};

constexpr std::array<Constant<ClockCurve>, 5> kCurveConstants{{
    {"base_w", &ClockCurve::base, 1, 2000},
    {"knee", &ClockCurve::knee, 0.3, 0.95},
    {"least_voltage", &ClockCurve::least_voltage, 0.5, 1},
    {"crest", &ClockCurve::crest, 1, 4},
    {"softness", &ClockCurve::softness, 1, 50},
}};

/// What `echelon calibrate` found for some GPUs.
struct GpuCalibration {
  std::vector<std::string> gpus;
  std::string framework;  ///< These two are what the times are for.
  Precision precision = Precision::bf16;
  std::optional<TimeConstants> times;
  std::optional<ClockCurve> curve;
};

/// Throws InputError.
GpuCalibration read_gpu_calibration(const std::filesystem::path& file);
std::string calibration_as_yaml(const GpuCalibration& calibration);

}  // namespace echelon
