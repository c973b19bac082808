#include "scheduler/plan/plan_follower.h"

#include <gmock/gmock.h>

#include "tests/support/plans.h"

namespace echelon {
namespace {

/// An iteration is a send, and then three equal buckets.
class Following : public ::testing::Test {
 protected:
  void follow(std::uint64_t id) {
    plan_.id = id;
    follower_.follow(plan_, plan_.jobs[0], 0);
  }
  PlanFollower::Match send() { return follower_.match({1, 2, 0, TransferKind::send, 1, {1'000'000}}, now_); }
  PlanFollower::Match bucket() {
    return follower_.match({2, 2, 0, TransferKind::allreduce, -1, {9'000'000}}, now_);
  }
  void iterate(int iterations, double seconds) {
    for (; iterations > 0; --iterations, now_ += Seconds{seconds}) {
      send();
      for (int count = 0; count < 3; ++count) bucket();
    }
  }
  static Seconds deadline_of(const PlanFollower::Match& match) { return match.offset + match.step->deadline; }

  Plan plan_ =
      testing::make_plan(parse_scenario(R"(jobs: [{name: j, tasks: [{id: s, send: 1MB, ranks: [0, 1]},
      {id: c, compute: 1s, rank: 1, after: s}, {id: r0, allreduce: 9MB, ranks: [0, 1], comm: dp, after: c},
      {id: r1, allreduce: 9MB, ranks: [0, 1], comm: dp}, {id: r2, allreduce: 9MB, ranks: [0, 1], comm: dp}]}])",
                                        "s.yaml"),
                         1);
  PlanFollower follower_;
  Seconds now_{1};
};

TEST_F(Following, AnIterationsTailGoesBeforeTheNextOnesHeadEvenAfterAnEvaluationOrANewPlan) {
  follow(1);
  Seconds latest{0};
  for (int iteration = 0; iteration < 6; ++iteration) {
    for (int evaluation = 0; iteration == 2 && evaluation < 5; ++evaluation) send();
    if (iteration == 4) follow(2);
    const Seconds head = deadline_of(send());
    EXPECT_GT(head, latest) << iteration;
    for (int count = 0; count < 3; ++count) EXPECT_GT(latest = deadline_of(bucket()), head) << iteration;
  }
}

TEST_F(Following, APlanThatComesInMidIterationFindsItsPlaceAmongEqualOperations) {
  for (int done = 0; done < 3; ++done) {
    follower_.release();
    iterate(5, 1);
    for (std::uint64_t size = 1; size < 10'000; ++size)
      follower_.match({3, 2, 0, TransferKind::send, 1, {size}}, now_);
    send();
    for (int count = 0; count < done; ++count) EXPECT_EQ(bucket().step, nullptr);
    follow(1 + done);
    for (int count = done; count < 3; ++count) EXPECT_EQ(bucket().step->id, "r" + std::to_string(count));
  }
}

TEST_F(Following, IterationsAreTimedWithoutTheFirstAndTheLongestAlsoUnderAControl) {
  for (const bool is_control : {false, true}) {
    plan_.is_control = is_control;
    follow(is_control ? 8 : 7);
    iterate(4, 9);
    iterate(10, 2);
    iterate(1, 60);
    iterate(10, 3);
    EXPECT_EQ(send().step == nullptr, is_control);
    EXPECT_EQ(follower_.measurement(), (Measurement{plan_.id, 20, Seconds{2.5}}));
    for (int count = 0; count < 3; ++count) bucket();
  }
}

TEST_F(Following, AnEvaluationIsNotTimedWaitsForOneSlotAtMostAndEndsTheCountThatProcessesShare) {
  plan_.jobs[0].period = Seconds{10};
  plan_.jobs[0].transfers[0].opens_slot = true;
  follow(1);
  iterate(10, 2);
  EXPECT_NE(send().slot, 0);
  EXPECT_TRUE(follower_.is_in_step());
  for (int batch = 0; batch < 50; ++batch, now_ += Seconds{0.5}) EXPECT_EQ(send().slot, 0);
  EXPECT_FALSE(follower_.is_in_step());
  iterate(10, 2);
  EXPECT_NE(send().slot, 0);
  EXPECT_EQ(follower_.measurement(), (Measurement{1, 15, Seconds{2}}));
}

TEST_F(Following, IterationsAreCountedThoughThePlansFirstTransferIsNeverSeen) {
  bucket();
  follow(1);
  for (int count = 0; count < 60; ++count, now_ += Seconds{1}) bucket();
  EXPECT_EQ(follower_.measurement().mean, Seconds{3});
}

TEST_F(Following, AWaitForASlotEndsWithThePlan) {
  plan_.jobs[0].period = Seconds{10};
  plan_.jobs[0].transfers[0].opens_slot = true;
  follow(1);
  const std::uint8_t slot = send().slot;
  EXPECT_EQ(bucket().slot, 0);
  EXPECT_FALSE(follower_.admits(slot, Seconds{1}, Seconds{105}));
  EXPECT_FALSE(follower_.admits(slot, Seconds{5}, Seconds{1000}));
  EXPECT_TRUE(follower_.admits(slot, Seconds{6}, Seconds{5}));
  const std::uint8_t next = send().slot;
  EXPECT_FALSE(follower_.admits(next, Seconds{7}, Seconds{105}));
  follower_.release();
  EXPECT_TRUE(follower_.admits(next, Seconds{7}, Seconds{105}));
}

}  // namespace
}  // namespace echelon
