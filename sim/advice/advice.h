#pragma once

#include "sim/compare/comparison.h"

namespace echelon::sim {

/// The changes that gain 1% or more, largest first. The comparison must have its deployment, and be what the
/// options made.
std::vector<Advice> advise(const Comparison& comparison, const ComparisonOptions& options);

/// As JSON spells it.
std::string name_of(Advice::Kind kind);

}  // namespace echelon::sim
