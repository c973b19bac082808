#include "scheduler/policy/decision.h"

namespace echelon {
namespace {

Rule::Subject subject_of(const OperationFacts& facts) {
  return {facts.operation == Operation::receive ? Operation::send : facts.operation, facts.size, facts.role};
}

std::pair<Deadline, Source> deadline_for(const Ordering& ordering, const OperationFacts& facts) {
  if (facts.hinted_deadline) return {Deadline::of(*facts.hinted_deadline), Source::hint};
  if (facts.planned) return {Deadline::of(facts.planned->deadline), Source::plan};
  if (facts.learned_deadline && facts.allowed == Mode::learned)
    return {Deadline::of(*facts.learned_deadline), Source::learned};
  return {ordering.rule != nullptr ? Deadline::of(ordering.rule->deadline_of(subject_of(facts)))
                                   : Deadline::of(facts.role),
          facts.is_role_hinted ? Source::hint : Source::inferred};
}

int class_for(const Ordering& ordering, const OperationFacts& facts) {
  const int classes = ordering.traffic_classes;
  if (facts.allowed == Mode::fair) return classes - 1;
  if (facts.planned)
    return spread_over_classes(facts.planned->traffic_class, facts.planned->classes, classes);
  if (facts.allowed && !facts.has_a_plan) return classes - 1;
  if (ordering.rule != nullptr) return ordering.rule->class_of(subject_of(facts), classes);
  return traffic_class_of(facts.role, classes);
}

std::uint8_t level_for(const Ordering& ordering, const OperationFacts& facts) {
  if (facts.planned && facts.planned->ranks_jobs)
    return Priority::level_of(facts.planned->traffic_class, facts.planned->classes, Role::unknown);
  if (ordering.rule != nullptr) return ordering.rule->class_of(subject_of(facts), Priority::kLevels);
  return Priority::level_of(facts.role);
}

}  // namespace

Decision decide(const Ordering& ordering, const OperationFacts& facts) {
  // All sends are then alike, so no NIC is ever contested.
  if (!ordering.is_on)
    return {{Deadline::of(Role::bulk), ordering.scope, Priority::level_of(Role::bulk)},
            ordering.traffic_classes - 1,
            Source::off};
  const auto [deadline, source] = deadline_for(ordering, facts);
  return {{deadline, ordering.scope, level_for(ordering, facts)},
          class_for(ordering, facts),
          facts.allowed == Mode::fair ? Source::off : source};
}

}  // namespace echelon
