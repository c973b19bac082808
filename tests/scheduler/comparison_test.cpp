// The comparison with NCCL's behaviour.

#include <gtest/gtest.h>

#include <random>

#include "tests/scheduler/timed_rank.h"

namespace echelon {
namespace {

/// With a warm-up, a drift, noise that lingers, and checkpoints.
TimedRank::Length unsteady_job(int seed, double gain) {
  std::mt19937 random(seed);
  const auto uniform = [&](double least, double most) {
    return std::uniform_real_distribution(least, most)(random);
  };
  const double jitter = uniform(0.005, 0.05);
  const double drift = uniform(-0.001, 0.003);
  const double memory = uniform(0, 0.8);
  const int between_checkpoints = 10 + static_cast<int>(random() % 40);
  return [=, noise = 0.0](int iteration, const Handling& handling) mutable {
    noise = memory * noise + std::normal_distribution(0.0, jitter)(random);
    const double work = (1 + std::exp(-iteration / 8.0)) * (1 + drift * iteration) * std::exp(noise);
    return work / (handling.is_baseline ? 1 : gain) +
           (seed % 2 == 0 && iteration % between_checkpoints == 0 ? 4 : 0);
  };
}

TEST(Comparison, SeldomFindsAGainWhereThereIsNone) {
  int mistaken = 0;
  for (int seed = 0; seed < 200; ++seed) {
    const Gain gain = TimedRank(unsteady_job(seed, 1), 1 + seed % 3).compared_over(45 + seed);
    ASSERT_GT(gain.low, 0) << "seed " << seed;
    mistaken += gain.low > 1 || gain.high < 1 ? 1 : 0;
  }
  RecordProperty("mistaken", mistaken);
  EXPECT_LE(mistaken, 16);
}

TEST(Comparison, HoldsATrueGainOrLossInANarrowInterval) {
  int held = 0;
  for (int seed = 1; seed < 80; seed += 2) {
    const double truth = seed % 4 == 1 ? 1.2 : 0.9;
    const Gain gain = TimedRank(unsteady_job(seed, truth)).compared_over(150);
    EXPECT_TRUE(truth > 1 ? gain.low > 1.1 : gain.high < 0.98) << "seed " << seed;
    held += gain.low <= truth && truth <= gain.high ? 1 : 0;
  }
  EXPECT_GE(held, 36);
}

TEST(Comparison, DoesNotTakeShortPairsOnOneHashForIndependent) {
  int mistaken = 0;
  for (int seed = 0; seed < 100; ++seed) {
    // Iterations take 20 ms, and the baseline's luck changes once a second.
    const auto length = [random = std::mt19937(seed), luck = 1.0](int iteration,
                                                                  const Handling& handling) mutable {
      if (iteration % 50 == 0) luck = std::exp(std::normal_distribution(0.0, 0.1)(random));
      return 0.02 * (handling.is_baseline ? luck : 1);
    };
    ASSERT_EQ(TimedRank(length).compared_over(60).high, 0) << "seed " << seed;
    const Gain gain = TimedRank(length).compared_over(400);
    ASSERT_GT(gain.low, 0) << "seed " << seed;
    mistaken += gain.low > 1 || gain.high < 1 ? 1 : 0;
  }
  EXPECT_LE(mistaken, 10);
}

TEST(Comparison, CountsTheTimeThatOnlySomeLayersHave) {
  // Of each eight, one also has what takes as long as all of them.
  TimedRank rank(
      [](int layer, const Handling& handling) {
        return (handling.is_baseline ? 1.5 : 1) + (layer % 8 == 0 ? 8 : 0);
      },
      1);
  EXPECT_NEAR(rank.compared_over(600).estimate, 20.0 / 16, 0.03);
}

TEST(Comparison, ChargesEchelonWithPausesThatOnlyItHas) {
  TimedRank rank(
      [](int iteration, const Handling& handling) {
        return handling.is_baseline ? 1 : iteration % 3 == 0 ? 3 : 0.9;
      },
      1);
  const Gain gain = rank.compared_over(60);
  EXPECT_NEAR(gain.estimate, 2 / 3.9, 0.01);
  EXPECT_LT(gain.low, 1);
}

TEST(Comparison, IsTooEarlyAtFirstAndRanksAlternateAlike) {
  TimedRank first(unsteady_job(1, 1.2));
  TimedRank second(unsteady_job(2, 1.2), 1);
  for (TimedRank* rank : {&first, &second}) rank->cursor.compare_with_the_baseline();
  int baselines = 0;
  for (int iteration = 0; iteration < 300; ++iteration) {
    ASSERT_EQ(first.learner.comparison().gain().has_value(), iteration >= 38) << iteration;
    const Handling handling = first.play();
    const Handling other = second.play();
    ASSERT_EQ(other.is_baseline, handling.is_baseline) << iteration;
    ASSERT_EQ(other.is_in_an_odd_pair, handling.is_in_an_odd_pair) << iteration;
    ASSERT_EQ(handling.is_in_an_odd_pair, handling.is_compared && (iteration - 19) / 6 % 2 == 1) << iteration;
    ASSERT_TRUE(!handling.is_baseline || handling.mode == Mode::fair);
    baselines += handling.is_baseline ? 1 : 0;
  }
  EXPECT_NEAR(baselines, 125, 5);
}

}  // namespace
}  // namespace echelon
