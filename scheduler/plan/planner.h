#pragma once

#include "scheduler/plan/plan.h"
#include "scheduler/scenario/scenario.h"

namespace echelon {

/// Plans each job on its own: every transfer's deadline is the latest finish that does not
/// lengthen the uncontended iteration, and its class follows from how long it could wait.
Plan make_plan(const Scenario& scenario, int traffic_classes);

}  // namespace echelon
