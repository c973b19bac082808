#include "scheduler/plan/plan_matcher.h"

#include <gmock/gmock.h>

#include "tests/support/plans.h"

namespace echelon {
namespace {

PlanMatcher matcher_for(const std::string& job, int rank) {
  return {testing::make_plan(parse_scenario("jobs: [{name: j, " + job + "}]", "s.yaml"), 4).jobs[0], rank};
}

/// Global rank 2: the middle stage, whose forward and backward sends have the same size.
PlanMatcher middle_stage() {
  return matcher_for(
      "parallel: {pp: 3, dp: 2}, batch: {global: 4}, compute: {forward: 1s}, activation: 1MB, "
      "gradients: {size: 5MB, bucket: 4MB}",
      2);
}

std::string id_of(PlanMatcher& matcher, const SeenOperation& operation) {
  const PlanMatcher::Step* step = matcher.match(operation).step;
  return step != nullptr ? step->id : "none";
}

SeenOperation send(CommunicatorId communicator, int size, int rank, int peer,
                   std::uint64_t bytes = 1'000'000) {
  return {communicator, size, rank, TransferKind::send, peer, {bytes}};
}

SeenOperation allreduce(CommunicatorId communicator, std::uint64_t bytes) {
  return {communicator, 2, 0, TransferKind::allreduce, -1, {bytes}};
}

TEST(PlanMatcher, DirectionTellsPairCommunicatorsApartInEitherOrder) {
  PlanMatcher matcher = middle_stage();
  EXPECT_EQ(id_of(matcher, send(7, 2, 1, 0)), "send-bwd0@2");
  EXPECT_EQ(id_of(matcher, send(8, 2, 0, 1)), "send-fwd0@2");
  EXPECT_EQ(id_of(matcher, send(8, 2, 0, 1)), "send-fwd1@2");
  EXPECT_EQ(id_of(matcher, send(8, 2, 0, 1)), "send-fwd0@2");
}

TEST(PlanMatcher, OneCommunicatorMayCarryTheWholePipeline) {
  for (const int known_size : {3, 0}) {
    PlanMatcher matcher = middle_stage();
    EXPECT_EQ(id_of(matcher, send(7, known_size, 1, 0)), "send-bwd0@2");
    EXPECT_EQ(id_of(matcher, send(7, known_size, 1, 2)), "send-fwd0@2");
  }
}

TEST(PlanMatcher, FirstUseDecidesWhenEverySenderIsLocalRankZero) {
  PlanMatcher matcher = middle_stage();
  EXPECT_EQ(id_of(matcher, send(7, 2, 0, 1)), "send-fwd0@2");
  EXPECT_EQ(id_of(matcher, send(8, 2, 0, 1)), "send-bwd0@2");
}

TEST(PlanMatcher, ExtraAndMissingOperationsDoNotShiftThePosition) {
  PlanMatcher matcher = middle_stage();
  EXPECT_EQ(id_of(matcher, allreduce(1, 4)), "none");
  EXPECT_EQ(id_of(matcher, allreduce(1, 4'000'128)), "reduce-bwd1.0@dp1");
  EXPECT_EQ(id_of(matcher, allreduce(1, 4)), "none");
  EXPECT_EQ(id_of(matcher, allreduce(1, 1'000'000)), "reduce-bwd1.1@dp1");
  EXPECT_EQ(id_of(matcher, allreduce(1, 1'000'000)), "reduce-bwd1.1@dp1");
  EXPECT_EQ(id_of(matcher, allreduce(1, 4'000'000)), "reduce-bwd1.0@dp1");
}

TEST(PlanMatcher, AStreamBelongsToOneCommunicatorUntilThatIsDestroyed) {
  PlanMatcher matcher = middle_stage();
  EXPECT_EQ(id_of(matcher, {3, 8, 0, TransferKind::allreduce, -1, {4'000'000}}), "none");
  EXPECT_EQ(id_of(matcher, allreduce(1, 4'000'000)), "reduce-bwd1.0@dp1");
  EXPECT_EQ(id_of(matcher, allreduce(2, 4'000'000)), "none");
  matcher.forget(1);
  EXPECT_EQ(id_of(matcher, allreduce(2, 4'000'000)), "reduce-bwd1.0@dp1");
}

TEST(PlanMatcher, ATieThatMattersIsReportedOnce) {
  PlanMatcher matcher = matcher_for(R"(tasks: [{id: x, allreduce: 1MB, ranks: [0, 1], comm: one},
      {id: y, allreduce: 1MB, ranks: [0, 2], comm: two}, {id: work, compute: 1s, rank: 0, after: x}])",
                                    0);
  const PlanMatcher::Result first = matcher.match(allreduce(1, 1'000'000));
  EXPECT_EQ(first.step, nullptr);
  EXPECT_EQ(first.ambiguity, "'one' or 'two'");
  const PlanMatcher::Result second = matcher.match(allreduce(1, 1'000'000));
  EXPECT_EQ(second.step, nullptr);
  EXPECT_EQ(second.ambiguity, "");
}

TEST(PlanMatcher, InMidRunFirstUseDecidesNothing) {
  const Plan plan = testing::make_plan(
      parse_scenario(R"(jobs: [{name: j, tasks: [{id: x, allreduce: 1MB, ranks: [0, 1], comm: one},
      {id: y, allreduce: 1MB, ranks: [0, 2], comm: two, after: x}]}])",
                     "s.yaml"),
      1);
  EXPECT_EQ(PlanMatcher(plan.jobs[0], 0).match(allreduce(1, 1'000'000)).ambiguity, "");
  EXPECT_EQ(PlanMatcher(plan.jobs[0], 0, true).match(allreduce(1, 1'000'000)).ambiguity, "'one' or 'two'");
}

TEST(PlanMatcher, AnAllToAllIsSeenAsItsSends) {
  PlanMatcher matcher = matcher_for(
      "tasks: [{id: x, alltoall: 4MB, ranks: [0, 1, 2, 3], comm: ep}, "
      "{id: y, alltoall: 4MB, ranks: [0, 1, 2, 3], comm: ep}]",
      1);
  for (const char* id : {"x", "y", "x"}) {
    for (const int peer : {2, 3, 0}) EXPECT_EQ(id_of(matcher, send(1, 4, 1, peer)), id);
  }
}

}  // namespace
}  // namespace echelon
