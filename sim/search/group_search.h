#pragma once

#include "sim/search/search_options.h"

namespace echelon::sim {

/// Searches for the orders of jobs that share links, with about `budget` of the engine's work.
/// `trial` has those jobs alone. `rules` are the fixed rules to beat, in order of preference.
Scheduling search_group(const Model& model, const Trial& trial, const SearchOptions& options, double budget,
                        const std::vector<std::function<Scheduling()>>& rules);

}  // namespace echelon::sim
