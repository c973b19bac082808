#pragma once

#include <string>
#include <vector>

#include "bench/driver/sweep.h"
#include "sim/report/json.h"

namespace echelon::cli {

/// A sweep in nccl-tests' columns, with the median and p99 completion times after them.
class BenchReport {
 public:
  /// In a simulated sweep `device` is the topology.
  BenchReport(std::string collective, const driver::Sweep& sweep, int ranks, std::string device,
              bool simulated);

  std::string header() const;
  /// Keeps the row and returns its line.
  std::string add(const driver::SweepRow& row);
  std::string footer() const;
  sim::Json json() const;

 private:
  std::uint64_t wrong() const;
  double mean_bus_bandwidth() const;

  std::string collective_;
  const driver::Sweep& sweep_;
  int ranks_;
  std::string device_;
  bool simulated_;
  std::vector<driver::SweepRow> rows_;
};

/// From the JSON of a sweep or of a comparison.
std::string bench_page(const sim::Json& report);

}  // namespace echelon::cli
