#include "scheduler/policy/rule.h"

#include <algorithm>
#include <array>

#include "scheduler/policy/rule_list.h"

namespace echelon {

// The build defines ECHELON_RULES as RULE(function, "name") for each.
namespace rules {
#define RULE(function, name) Rule::Place function;
ECHELON_RULES
#undef RULE
}  // namespace rules

std::span<const Rule> all_rules() {
#define RULE(function, name) Rule{name, rules::function},
  static constexpr std::array kAll{ECHELON_RULES};
#undef RULE
  return kAll;
}

Seconds Rule::deadline_of(const Subject& subject) const {
  const double own = place(subject);
  return Seconds{own < 1 ? std::max(own, 0.0) : 1};
}

int Rule::class_of(const Subject& subject, int classes) const {
  return std::min(classes - 1, static_cast<int>(deadline_of(subject).count() * classes));
}

}  // namespace echelon
