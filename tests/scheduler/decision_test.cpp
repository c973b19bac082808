#include "scheduler/policy/decision.h"

#include <gtest/gtest.h>

namespace echelon {
namespace {

constexpr Ordering kThreeClasses{.traffic_classes = 3};

/// A blocking send of which everything is known.
constexpr OperationFacts kEverything{.operation = Operation::send,
                                     .size = {1 << 20},
                                     .role = Role::blocking,
                                     .is_role_hinted = true,
                                     .allowed = Mode::learned,
                                     .has_a_plan = true,
                                     .hinted_deadline = Seconds{1},
                                     .planned = {{Seconds{2}, 1, 3, true}},
                                     .learned_deadline = Seconds{3}};

std::tuple<Deadline, Source, int> outcome_of(const OperationFacts& facts,
                                             const Ordering& ordering = kThreeClasses) {
  const Decision decision = decide(ordering, facts);
  return {decision.priority.deadline, decision.source, decision.traffic_class};
}

TEST(Decision, EachRowOfTheTableYieldsToThoseAbove) {
  OperationFacts facts = kEverything;
  EXPECT_EQ(outcome_of(facts, {.is_on = false, .traffic_classes = 3}),
            std::tuple(Deadline::of(Role::bulk), Source::off, 2));
  facts.allowed = Mode::fair;
  EXPECT_EQ(outcome_of(facts), std::tuple(Deadline::of(Seconds{1}), Source::off, 2));
  facts.allowed = Mode::learned;
  EXPECT_EQ(outcome_of(facts), std::tuple(Deadline::of(Seconds{1}), Source::hint, 1));
  facts.hinted_deadline.reset();
  EXPECT_EQ(outcome_of(facts), std::tuple(Deadline::of(Seconds{2}), Source::plan, 1));
  facts.planned.reset();
  facts.has_a_plan = false;
  EXPECT_EQ(outcome_of(facts), std::tuple(Deadline::of(Seconds{3}), Source::learned, 2));
  facts.allowed = Mode::roles;
  EXPECT_EQ(outcome_of(facts), std::tuple(Deadline::of(Role::blocking), Source::hint, 2));
  facts.allowed.reset();
  facts.is_role_hinted = false;
  EXPECT_EQ(outcome_of(facts), std::tuple(Deadline::of(Role::blocking), Source::inferred, 0));
  const Rule halfway{"halfway", [](const Rule::Subject&) { return 0.5; }};
  EXPECT_EQ(outcome_of(facts, {.rule = &halfway, .traffic_classes = 3}),
            std::tuple(Deadline::of(halfway.deadline_of({})), Source::inferred, 1));
}

TEST(Decision, BetweenScopesAPlansClassCountsOnlyIfItRanksJobs) {
  OperationFacts facts = kEverything;
  const Priority gather = decide({.scope = 1}, {.role = Role::gather}).priority;
  EXPECT_TRUE(gather.is_before(decide(kThreeClasses, facts).priority));
  facts.planned->ranks_jobs = false;
  EXPECT_TRUE(decide(kThreeClasses, facts).priority.is_before(gather));
}

}  // namespace
}  // namespace echelon
