// Whether a job as a whole may use further paths.

#include <gtest/gtest.h>

#include <random>

#include "scheduler/paths/nic_paths.h"
#include "tests/scheduler/timed_rank.h"

namespace echelon {
namespace {

/// Paths open after 0.2 s. Once they are barred, the job runs at half speed for `time_to_recover`.
struct JobWithPaths {
  JobWithPaths(double on_one_path, double gain, double time_to_recover = 0)
      : on_one_path(on_one_path), gain(gain), time_to_recover(time_to_recover) {}

  double length(const Handling& handling) {
    const bool spreads = !rank.votes.bars_paths() && !handling.is_baseline && rank.now > 0.2;
    if (spreads) spread_at = rank.now;
    const double slowness = spreads ? 1 / gain : rank.now < spread_at + time_to_recover ? 2 : 1;
    return on_one_path * slowness * (handling.mode == Mode::fair ? 1 : with_an_order) *
           (1 + jitter * std::normal_distribution()(random));
  }

  /// Over its speed on one path.
  double speed_until(double time) {
    const auto [began, first] = std::pair(rank.now, rank.iteration);
    while (rank.now < time) rank.play();
    return on_one_path * (rank.iteration - first) / (rank.now - began);
  }

  double on_one_path;
  double gain;
  double time_to_recover;
  double with_an_order = 1;
  double jitter = 0;
  double spread_at = -1e9;
  std::mt19937 random;
  TimedRank rank{[this](int /*iteration*/, const Handling& handling) { return length(handling); }};
};

TEST(PathCheck, AJobThatPathsSlowIsBarredFromThemThoughItTakesSecondsToRecover) {
  JobWithPaths job(0.02, 0.7, 3);
  job.speed_until(6);
  EXPECT_NEAR(job.speed_until(100), 1, 1e-6);
  EXPECT_GT(job.speed_until(1000), 0.98);
}

TEST(PathCheck, SoIsOneWhoseSlowStartHidesTheLoss) {
  JobWithPaths job(0.04, 1);
  job.speed_until(0.5);
  job.on_one_path = 0.02;
  job.speed_until(1);
  job.gain = 0.8;
  job.speed_until(3);
  EXPECT_NEAR(job.speed_until(100), 1, 1e-6);
}

TEST(PathCheck, SoIsOneThatHadThemFromItsFirstIteration) {
  JobWithPaths job(2, 0.7, 3);
  job.speed_until(800);
  EXPECT_NEAR(job.speed_until(1200), 1, 1e-6);
  EXPECT_GT(job.speed_until(40'000), 0.985);
}

TEST(PathCheck, AJobThatPathsHelpKeepsNearlyAllOfTheGain) {
  for (const double on_one_path : {0.05, 2.0}) {
    JobWithPaths job(on_one_path, 1.5);
    job.jitter = 0.03;
    EXPECT_GT(job.speed_until(10'000 * on_one_path), 1.47) << on_one_path;
  }
}

TEST(PathCheck, APassingSlowdownCostsOnlyOneCheck) {
  JobWithPaths job(0.05, 1.2);
  job.speed_until(20);
  job.on_one_path = 0.15;
  while (!job.rank.votes.bars_paths()) job.rank.play();
  job.on_one_path = 0.05;
  job.speed_until(job.rank.now + 5);
  EXPECT_NEAR(job.speed_until(100), 1.2, 1e-6);
}

TEST(PathCheck, WhatABarCostsIsNotHeldAgainstTheOrder) {
  JobWithPaths job(1, 1.5);
  job.with_an_order = 0.8;
  job.rank.after(kSecondOutcome + 10);
  int barred = 0;
  for (int iteration = 0; iteration < 300; ++iteration) {
    job.rank.play();
    barred += job.rank.votes.bars_paths() ? 1 : 0;
  }
  EXPECT_EQ(barred, 8);
  EXPECT_NE(job.rank.play().mode, Mode::fair);
}

TEST(PathCheck, ABarredJobGetsPathsWhenItStartsToNeedThem) {
  JobWithPaths job(0.02, 0.7);
  job.speed_until(10);
  ASSERT_TRUE(job.rank.votes.bars_paths());
  std::tie(job.on_one_path, job.gain) = std::pair(0.04, 1.9);
  job.speed_until(20);  // The slowdown might have been passing, so one path is measured again.
  EXPECT_NEAR(job.speed_until(100), 1.9, 1e-6);
}

TEST(PathCheck, AComparisonIsLeftAlone) {
  JobWithPaths job(0.05, 0.7);
  EXPECT_NEAR(job.rank.compared_over(1000).estimate, 0.7, 1e-6);
}

TEST(PathCheck, RanksFollowTheLatestChangeOfSidesAlsoWhenTheCountWraps) {
  Votes first, second;
  second.move_to(1000);  // It may count other iterations.
  for (int change = 1; change <= 20; ++change) {
    Votes& changing = change % 3 == 0 ? first : second;
    const std::uint32_t stale = changing.word();
    changing.change_sides_on_paths();
    changing.hear(stale);
    first.hear(second.word());
    second.hear(first.word());
    for (const Votes* votes : {&first, &second}) ASSERT_EQ(votes->bars_paths(), change % 2 == 1) << change;
  }
}

TEST(PathCheck, ABarDoesNotHoldAgainstTheUsersNumberOfPaths) {
  NicPaths automatic({400e9}, {}), given({400e9}, 8);
  for (NicPaths* nic : {&automatic, &given}) nic->keep_to_one_path(false, true);
  EXPECT_TRUE(automatic.keeps_to_one_path());
  EXPECT_FALSE(given.keeps_to_one_path());
}

}  // namespace
}  // namespace echelon
