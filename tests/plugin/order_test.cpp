// The gate as the built library applies it. These count bytes; they measure no time.

#include "tests/plugin/order.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "scheduler/plan/plan_file.h"
#include "tests/support/plans.h"

namespace echelon::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;

TEST_F(Order, ASendOvertakesAnAllReduce) {
  start();
  EXPECT_LT(race({*first_, Operation::allreduce}, {*second_, Operation::send}), kSize / 2);
}

TEST_F(Order, AnAllReduceDoesNotOvertakeAGather) {
  start();
  EXPECT_GE(race({*first_, Operation::allgather}, {*second_, Operation::allreduce}), kSize - 2 * kWindow);
}

TEST_F(Order, ARuleCanPutASmallerAllReduceBeforeASend) {
  start({{"ECHELON_POLICY", "smallest-first"}});
  EXPECT_LT(race({*first_, Operation::send, 64 * kSize}, {*second_, Operation::allreduce, kSize}), kSize / 2);
}

TEST_F(Order, APlanCanPutAnAllReduceBeforeASend) {
  const TemporaryFolder folder;
  save_plan(make_plan(parse_scenario(R"(jobs: [{name: j, tasks: [{id: s, send: 4MiB, ranks: [0, 1]},
      {id: r, allreduce: 4MiB, ranks: [0, 1]}, {id: work, compute: 1s, rank: 0, after: r}]}])",
                                     "s.yaml"),
                      1),
            folder / "plan");
  start({{"ECHELON_PLAN", folder / "plan"}, {"RANK", "0"}});
  EXPECT_LT(race({*first_, Operation::send, kSize}, {*second_, Operation::allreduce, kSize}), kSize / 2);
}

class Turns : public Order {
 protected:
  /// The all-reduce opens a time slot, and the next is `wait` from now.
  void start_with(Seconds period, Seconds wait) {
    Plan plan = make_plan(
        parse_scenario("jobs: [{name: j, tasks: [{id: r, allreduce: 4MiB, ranks: [0, 1]}]}]", "s.yaml"), 1);
    plan.jobs[0].transfers[0].opens_slot = true;
    plan.jobs[0].period = period;
    plan.jobs[0].phase = Seconds{
        std::fmod((std::chrono::system_clock::now().time_since_epoch() + wait) / Seconds{1}, period.count())};
    save_plan(plan, folder_ / "plan");
    start({{"ECHELON_PLAN", folder_ / "plan"}, {"RANK", "0"}});
  }
};

TEST_F(Turns, OnlyTheOpeningTransferWaits) {
  start_with(Seconds{60}, Seconds{50});
  const Announced opening(*first_, Operation::allreduce, kSize);
  const Announced other(*second_, Operation::send, kSize);
  one_->receive({one_->incoming(0, kSize)});
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(two_->transfer(kSize / 4, &other), kSize / 4);
    EXPECT_EQ(one_->try_send(one_->outgoing(0, kSize), &opening), nullptr);
  }
}

TEST_F(Turns, AJobThatDoesNotFitItsPeriodStopsWaiting) {
  start_with(Seconds{0.02}, Seconds{0});
  for (int iteration = 0; iteration < 40; ++iteration) {
    const Announced opening(*first_, Operation::allreduce, kSize);
    EXPECT_EQ(one_->transfer(4096, &opening), 4096);
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
  EXPECT_TRUE(one_->arrived(0, 4096));
  EXPECT_EQ(log_.lines_with("stops waiting for its time slots").size(), 1U);
}

TEST_F(Turns, AnAbsurdPeriodHoldsNothing) {
  start_with(Seconds{1e6}, Seconds{5e5});
  const Announced opening(*first_, Operation::allreduce, kSize);
  EXPECT_EQ(one_->transfer(4096, &opening), 4096);
}

TEST_F(Order, AnIdleUrgentCommunicatorKeepsTheQueueToTheWindow) {
  start();
  const Announced urgent(*second_, Operation::send);
  two_->transfer(1, &urgent);
  EXPECT_LE(bytes_posted_unacknowledged(), kWindow + kWindow / 4);
}

TEST_F(Order, SoDoesOneThatOnlyReceives) {
  start();
  Link inbound(b_, *a_);
  const Announced urgent(*second_, Operation::receive);
  inbound.receive({inbound.incoming(0, 1)}, &urgent);
  EXPECT_LE(bytes_posted_unacknowledged(), kWindow + kWindow / 4);
}

TEST_F(Order, OneCommunicatorIsNeverGated) {
  start();
  race({*first_, Operation::allreduce}, {*first_, Operation::send});
  EXPECT_THAT(totals(), Each(HasSubstr("gated_chunks=0")));
}

TEST_F(Order, NothingIsGatedWithOrderingOff) {
  start({{"ECHELON_POLICY", "fair"}});
  race({*first_, Operation::allreduce}, {*second_, Operation::send});
  EXPECT_THAT(totals(), Each(HasSubstr("gated_chunks=0")));
}

TEST_F(Order, NothingIsGatedOrMarkedByDefaultBeforeATrial) {
  start({{"ECHELON_POLICY", ""}, {"ECHELON_DSCP", "46,26,0"}, {"ECHELON_LOG_SENDS", "1"}});
  race({*first_, Operation::allreduce}, {*second_, Operation::send});
  EXPECT_THAT(log_.lines_with("send bytes"), Each(HasSubstr("class=2 source=off")));
  EXPECT_THAT(totals(), Each(HasSubstr("gated_chunks=0")));
}

TEST_F(Order, AnUrgentSendThatIsNeverPolledHoldsNobodyForGood) {
  start();
  const Announced bulk(*first_, Operation::allreduce), urgent(*second_, Operation::send);
  one_->transfer(1, &bulk);
  two_->receive({two_->incoming(0, kSize)});
  two_->send(two_->outgoing(0, kSize), &urgent);
  EXPECT_EQ(one_->transfer(kSize, &bulk), kSize);
  EXPECT_TRUE(one_->arrived(0, kSize));
}

TEST_F(Order, AConnectionClosedWithChunksInFlightHoldsNobody) {
  start();
  const Announced bulk(*first_, Operation::allreduce), urgent(*second_, Operation::send);
  one_->transfer(1, &bulk);
  Link stays(*a_, b_);
  stays.transfer(1, &urgent);
  two_->receive({two_->incoming(0, kSize)});
  two_->send(two_->outgoing(0, kSize), &urgent);
  two_->close_sender();
  EXPECT_EQ(one_->transfer(kSize, &bulk), kSize);
}

}  // namespace
}  // namespace echelon::testing
