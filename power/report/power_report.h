#pragma once

// What `echelon power` and `echelon sim --sweep` print.

#include "power/model/capped_run.h"
#include "power/model/energy.h"

namespace echelon::sim {

struct SpentSlack {
  std::string job;
  Cost before;
  Cost after;
  std::vector<double> clocks_mhz;  ///< By rank.
};

std::string describe_slack(const std::vector<SpentSlack>& jobs);
std::string slack_as_json(const std::vector<SpentSlack>& jobs);

struct CappingComparison {
  double budget = 0;
  double uncapped = 0;
  CappedRun controller;
  CappedRun equal_split;
  bool timing = false;
};

std::string describe_capping(const CappingComparison& comparison);
std::string capping_as_json(const CappingComparison& comparison);

struct SweptLayout {
  std::string asked;
  std::string refusal;  ///< If it is impossible; then the rest is empty.
  Training layout;
  int micro_batch = 0;
  Seconds iteration{0};
  JobEnergy energy;
  Bytes memory;
  bool fits = false;
};

/// Both put first those that fit, and among them the fastest.
std::string describe_sweep(std::vector<SweptLayout> layouts);
std::string sweep_as_json(std::vector<SweptLayout> layouts);

}  // namespace echelon::sim
