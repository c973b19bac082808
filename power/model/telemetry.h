#pragma once

// Telemetry as CharLLM-PPT keeps it: a file METRIC_RANK.csv of rows `time,value`, with -1 for a failed read.
// A header may give the columns another order, and a reading that is empty or NaN has failed too.

#include <map>

#include "power/model/cluster_power.h"

namespace echelon::sim {

struct Reading {
  double time;
  double value;
};

/// What was read of the metrics that a run can use. Times count from when the GPUs began to work.
struct Telemetry {
  using Metric = std::map<int, std::vector<Reading>>;  ///< By rank; none is empty.

  Metric watts;
  Metric celsius;
  Metric clock_mhz;
};

/// Throws InputError.
Telemetry read_telemetry(const std::filesystem::path& folder);

/// Holds each rank to the clock that it mostly had, and gives it the inlet that explains its temperature.
/// Ranks count through the jobs. Throws InputError.
void drive(const Telemetry& telemetry, ClusterPower& power);

double mean_of(const std::vector<Reading>& readings);

}  // namespace echelon::sim
