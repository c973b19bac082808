#pragma once

#include "sim/engine/engine.h"

namespace echelon::sim {

/// The order that the plugin comes to with no plan. Each job runs alone for some iterations, and each of its
/// ranks has the plugin's own learner, which is shown only what the plugin would see. An order is
/// then kept only if it also helps its job beside the others.
Scheduling learned_order(const Model& model, int classes);

}  // namespace echelon::sim
