#include "scheduler/plan/time_slots.h"

#include <gtest/gtest.h>

namespace echelon {
namespace {

/// The share of its time that a job with such iterations spends held, under a period of one second.
double held_share(double iteration) {
  SlotTimer cadence({Seconds{1}, Seconds{0.3}});
  Seconds now{0}, held{0};
  for (int i = 0; i < 20'000; ++i) {
    const Seconds hold = cadence.hold(now);
    EXPECT_TRUE(hold >= Seconds{0} && hold < Seconds{1});
    held += hold;
    now += hold + Seconds{iteration};
  }
  return held / now;
}

TEST(SlotTimer, AnEarlyIterationWaitsAndASlightlyLateOneGoes) {
  const auto hold = [](double now) {
    return SlotTimer({Seconds{10}, Seconds{3}}).hold(Seconds{now}).count();
  };
  EXPECT_NEAR(hold(1), 2, 1e-9);
  EXPECT_EQ(hold(1003), 0);
  EXPECT_EQ(hold(1004), 0);
  EXPECT_NEAR(hold(1005), 8, 1e-9);
}

TEST(SlotTimer, AJobThatFitsKeepsThePeriod) { EXPECT_NEAR(held_share(0.9), 0.1, 1e-3); }

TEST(SlotTimer, AWrongPlanCostsLittle) {
  for (const double iteration : {0.01, 0.3, 0.7, 1.1, 1.3, 1.9, 2.2, 7.5})
    EXPECT_LT(held_share(iteration), 0.04) << iteration;
}

}  // namespace
}  // namespace echelon
