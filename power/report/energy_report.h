#pragma once

#include "power/model/telemetry.h"
#include "sim/report/comparison_report.h"

namespace echelon::sim {

class EnergyReport final : public EnergySection {
 public:
  /// The telemetry, if any, is set beside the runs.
  EnergyReport(const ClusterPower& power, const std::optional<Telemetry>& telemetry)
      : power_(power), telemetry_(telemetry) {}

  std::string describe(const Comparison& comparison) const override;
  void add_to(const PolicyRun& run, Json& object) const override;
  Json recorded() const override;
  Json lines(const History& history, Seconds until) const override;

 private:
  const ClusterPower& power_;
  const std::optional<Telemetry>& telemetry_;
};

}  // namespace echelon::sim
