#pragma once

#include "cluster/planning/directed_job.h"
#include "sim/search/random_source.h"

namespace echelon::cluster {

using namespace sim;

/// Gives the job's most urgent role one class and its least urgent the other, with no haste. Small messages
/// stay first.
void set_classes(Directive& directive, const DirectedJob& job, int soon, int late);

/// Moves the job's bulk a class ahead from that quarter of the iteration on, as far as it can go. Its more
/// urgent roles keep up.
void hasten(Directive& directive, const DirectedJob& job, std::size_t quarter);

void shuffle_classes(Directive& directive, const DirectedJob& job, RandomSource& random);

/// The directives that are one change of class away.
std::vector<Directive> with_other_classes(const Directive& from, const DirectedJob& job);
std::vector<Directive> with_other_paces(const Directive& from, const DirectedJob& job);

}  // namespace echelon::cluster
