#pragma once

#include <optional>
#include <string>

#include "scheduler/plan/plan.h"

namespace echelon::sim {

struct PlanView {
  std::optional<int> rank;  ///< Only the transfers that this rank sends.
  bool all_rows = false;    ///< Otherwise long tables are cut.
};

/// For people: each job's communicators, then its transfers in the order that a NIC serves them.
std::string describe_plan(const Plan& plan, const PlanView& view);
/// One JSON object. Never cut.
std::string plan_as_json(const Plan& plan, const PlanView& view);

}  // namespace echelon::sim
