#pragma once

#include "sim/engine/engine.h"

namespace echelon::sim {

/// The order that the plugin comes to with no plan. Each job runs alone for some iterations, and each of its
/// ranks has the plugin's own learner, which is shown only what the plugin would see. An order is
/// then kept only if it also helps its job beside the others.
///
/// A job is left unordered if one unordered iteration takes over `most_work`, in the units of Outcome::work.
/// An ordered one can take over ten times that, and a trial has six.
Scheduling learned_order(const Model& model, int classes, std::uint64_t most_work = 400'000'000);

}  // namespace echelon::sim
