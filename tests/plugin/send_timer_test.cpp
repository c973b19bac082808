// What a connection's meter is told of its sends.

#include "nccl-plugin/telemetry/send_timer.h"

#include <gmock/gmock.h>

#include <thread>

namespace echelon::testing {
namespace {

class SendTiming : public ::testing::Test {
 protected:
  static constexpr std::size_t kSize = 64 << 10;

  /// Sends `count` together, and returns whether the meter's time grew as it did the time before.
  bool repeats_the_time(std::size_t size, int count = 1) {
    // Each call lasts longer than the latest time, so one that is timed cannot agree with it.
    const std::uint64_t before = meter_.busy_ns;
    for (int send = 0; send < count; ++send) timer_.on_accepted(size);
    std::this_thread::sleep_for(Nanoseconds(latest_ + 1));
    for (int send = 0; send < count; ++send) timer_.on_done(size);
    const std::uint64_t time = meter_.busy_ns - before;
    EXPECT_GE(time, latest_);
    return std::exchange(latest_, time) == time;
  }

  plugin::LinkMeter meter_;
  plugin::SendTimer timer_{meter_};
  std::uint64_t latest_ = 0;
};

TEST_F(SendTiming, OneLoneSendStandsForSixOfItsSize) {
  for (int send = 0; send < 10; ++send) EXPECT_EQ(repeats_the_time(kSize), send % 7 != 0) << send;
  EXPECT_FALSE(repeats_the_time(2 * kSize));
  EXPECT_EQ(meter_.delivered, 12 * kSize);
}

TEST_F(SendTiming, SendsThatOverlapAreAlwaysTimedAndStandForNoOther) {
  for (const int count : {1, 3, 3, 1}) EXPECT_FALSE(repeats_the_time(kSize, count));
  EXPECT_EQ(meter_.delivered, 8 * kSize);
}

TEST_F(SendTiming, AHeldSendIsNotCountedAndStandsForNoOther) {
  timer_.on_accepted(kSize);
  timer_.on_held();
  timer_.on_done(kSize);
  EXPECT_EQ(meter_.delivered, 0);
  EXPECT_FALSE(repeats_the_time(kSize));
  for (int send = 0; send < 6; ++send) EXPECT_TRUE(repeats_the_time(kSize));
}

}  // namespace
}  // namespace echelon::testing
