#include <cmath>

#include "scheduler/policy/rule.h"

namespace echelon::rules {

/// The shortest job first, on a scale of logarithms from 4 KiB to 4 GiB.
double smallest_first(const Rule::Subject& subject) { return (std::log2(subject.size.count + 1) - 12) / 20; }

}  // namespace echelon::rules
