#pragma once

#include "cluster/planning/directed_job.h"
#include "sim/search/plan_search.h"

namespace echelon::cluster {

using namespace sim;

struct Party {
  Directive directive;
  bool is_free = false;  ///< Otherwise it only competes, as it was told to before.
  bool has_classes = true;
};

/// Improves the directives of the model's jobs, and returns their predicted gain over fair sharing. They take
/// turns only if `options.phases` says so and all are free. The result does not depend on the machine.
double search_directives(const Model& model, std::vector<Party>& parties, const SearchOptions& options);

}  // namespace echelon::cluster
