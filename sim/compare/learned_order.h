#pragma once

#include "scheduler/learn/cursor.h"
#include "sim/engine/engine.h"

namespace echelon::sim {

/// A transfer as one of its ranks' learners sees it. Only a send has a rank that `receives`.
OperationSignature signature_of(const JobGraph& graph, TaskIndex index, bool receives);

/// The order that the plugin comes to with no plan. Each job runs alone for some iterations, and each of its
/// ranks has the plugin's own learner, which is shown only what the plugin would see. An order is
/// then kept only if it also helps its job beside the others.
Scheduling learned_order(const Model& model, int classes);

}  // namespace echelon::sim
