#pragma once

#include <variant>

#include "cli/workload_input.h"
#include "power/report/energy_report.h"

namespace echelon::cli {

/// What `sim` and `replay` find for one workload: a comparison of policies, or the runs of a stream.
class Prediction {
 public:
  /// Throws InputError.
  Prediction(Workload workload, const SimOptions& options);
  Prediction(const Prediction&) = delete;
  Prediction& operator=(const Prediction&) = delete;

  const Workload& workload() const { return workload_; }
  /// Null for a stream.
  const sim::Comparison* comparison() const { return std::get_if<sim::Comparison>(&result_); }

  sim::Json json() const;
  std::string text() const;
  std::string html(const std::string& title) const;

 private:
  Workload workload_;
  sim::EnergyReport energy_{workload_.power, workload_.telemetry};
  sim::ComparisonView view_;
  std::variant<sim::Json, sim::Comparison> result_;
};

/// Throws InputError for a name that is no policy's.
std::vector<Policy> policies_in(const std::vector<std::string>& lists);

}  // namespace echelon::cli
