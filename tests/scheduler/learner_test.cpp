#include "scheduler/learn/learner.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "scheduler/base/input_error.h"
#include "scheduler/learn/recording.h"

namespace echelon {
namespace {

using Sightings = std::vector<Sighting>;

Sighting on(CommunicatorId communicator, std::uint64_t size = 1) {
  return Sighting::of(communicator, Operation::allreduce, -1, {size});
}

/// A warm-up, a steady state that repeats itself, and an end.
Sightings pipeline_lap(std::uint64_t size = 1) {
  Sightings lap(3, on(1, size));
  for (int batch = 0; batch < 14; ++batch) lap.insert(lap.end(), {on(1, size), on(2, size)});
  lap.push_back(on(3));
  return lap;
}

/// A rank that enqueues a lap ahead. Its operations follow each other, and take as long as the mode makes
/// them.
struct Rank {
  Ballot ballot;
  Learner learner{ballot};
  Follower follower{ballot};
  std::array<double, kModes> pace{1, 1.1, 1.2};
  double now = 0;

  std::vector<Follower::Advice> play(const Sightings& lap, std::uint8_t peers_lap = 0) {
    std::vector<Follower::Advice> advice;
    advice.reserve(lap.size());
    for (const Sighting& sighting : lap) advice.push_back(follower.advise(sighting, Role::bulk));
    for (std::size_t at = 0; at < lap.size(); ++at) {
      const Timing timing{now, now + pace.at(static_cast<std::size_t>(advice[at].mode))};
      now = timing.end;
      if (auto order = learner.observe({lap[at], timing, advice[at].mode, peers_lap})) follower.adopt(*order);
    }
    return advice;
  }

  Mode mode_after(
      int laps, const std::function<Sightings()>& make = [] { return pipeline_lap(); }) {
    for (int lap = 0; lap < laps; ++lap) play(make());
    return play(make()).back().mode;
  }
};

TEST(Period, IsTheShortestOfThoseThatReachFurthest) {
  for (int seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    std::vector<Signature> sequence(random() % 40);
    for (Signature& item : sequence) item = random() % 2;
    Repetition best;
    for (std::size_t period = 1; 2 * period <= sequence.size(); ++period) {
      std::size_t run = period;
      while (run < sequence.size() && sequence.rbegin()[run] == sequence.rbegin()[run - period]) ++run;
      if (run >= 2 * period && run > best.run) best = {period, run};
    }
    const Repetition found = find_repetition(sequence, 100);
    EXPECT_EQ(std::pair(found.period, found.run), std::pair(best.period, best.run)) << "seed " << seed;
  }
}

TEST(Learner, FindsTheIterationAndNotItsSteadyState) {
  Rank rank;
  rank.play({on(7), on(8), on(7)});
  EXPECT_EQ(rank.mode_after(8), Mode::learned);
  EXPECT_EQ(rank.learner.period(), pipeline_lap().size());
  EXPECT_EQ(rank.learner.lap(), 9);
}

TEST(Learner, DeadlinesFollowTheTimeLeftAndItsDrift) {
  Rank rank;
  rank.mode_after(12);
  const auto advice = rank.play(pipeline_lap());
  EXPECT_NEAR(advice.front().due.count(), -31, 1e-6);
  EXPECT_NEAR(advice.back().due.count(), 0, 1e-6);
  rank.pace = {2, 2.2, 2.4};
  rank.mode_after(45);
  const auto later = rank.play(pipeline_lap());
  EXPECT_NEAR(later.front().due.count(), -62, 1e-6);
  EXPECT_GT(later.front().lap_end + later.front().due, advice.back().lap_end);
}

TEST(Learner, CopesWithSizesThatVary) {
  Rank rank;
  std::mt19937 random(1);
  EXPECT_EQ(rank.mode_after(8, [&] { return pipeline_lap(random()); }), Mode::learned);
}

TEST(Learner, KeepsWhatItKnowsThroughAnInterruption) {
  Rank rank;
  rank.mode_after(12);
  for (const auto& advice : rank.play({on(9), on(9), on(1)})) EXPECT_EQ(advice.mode, Mode::roles);
  EXPECT_EQ(rank.mode_after(1), Mode::learned);
  EXPECT_EQ(rank.learner.lap(), 14);
}

TEST(Learner, LearnsAnotherBatchSize) {
  Rank rank;
  rank.mode_after(12);
  Sightings longer = pipeline_lap();
  longer.insert(longer.begin() + 3, {on(1), on(2)});
  EXPECT_EQ(rank.mode_after(9, [&] { return longer; }), Mode::learned);
  EXPECT_EQ(rank.learner.period(), longer.size());
}

TEST(Learner, TakesItsIterationFromAPeerOrAMark) {
  const Sightings part = {on(1), on(2), on(2), on(3), on(4), on(1)};
  Rank told;
  Rank marked;
  Sightings opening = part;
  opening[0] = Sighting::of(1, Operation::allreduce, -1, {1}, true);
  for (int lap = 0; lap < 3 * 8; ++lap) {
    told.play(part, short_lap(lap / 3));
    marked.play(lap % 3 == 0 ? opening : part);
  }
  for (const Rank* rank : {&told, &marked})
    EXPECT_EQ(std::pair(rank->learner.period(), rank->learner.lap()), std::pair(3 * part.size(), 8UL));
}

TEST(Learner, LeavesAJobWithNoPeriodAlone) {
  for (int seed = 0; seed < 5; ++seed) {
    Rank rank;
    std::mt19937 random(seed);
    int steered = 0;
    for (int operation = 0; operation < 5000; ++operation)
      steered += rank.play({on(random() % 3, random() % 4)})[0].mode != Mode::roles ? 1 : 0;
    EXPECT_LE(steered, 5) << "seed " << seed;
  }
}

TEST(Learner, KeepsToRolesWhileOneCommunicatorRepeats) {
  Rank rank;
  for (int lap = 0; lap < 100; ++lap) ASSERT_EQ(rank.play({on(1, 1), on(1, 2)})[0].mode, Mode::roles);
  EXPECT_EQ(rank.learner.period(), 2);
}

TEST(Learner, BacksOffAndComesBack) {
  Rank rank;
  rank.pace = {1.2, 1.1, 1};
  EXPECT_EQ(rank.mode_after(18), Mode::fair);
  EXPECT_EQ(rank.mode_after(100), Mode::fair);
  rank.pace = {1, 1.01, 1.01};
  EXPECT_EQ(rank.mode_after(120), Mode::learned);
}

TEST(Learner, RanksThatMeasureDifferentlySwitchTogether) {
  std::array<Rank, 3> ranks;
  ranks[2].pace = {1.2, 1, 1.1};
  for (int lap = 0; lap < 70; ++lap) {
    const Mode mode = ranks[0].play(pipeline_lap())[0].mode;
    for (Rank* other : {&ranks[1], &ranks[2]})
      ASSERT_EQ(other->play(pipeline_lap())[0].mode, mode) << "lap " << lap;
    ranks[0].ballot.hear(ranks[1].ballot.word());
    ranks[1].ballot.hear(ranks[2].ballot.word());
  }
  EXPECT_EQ(ranks[0].follower.standing(), Mode::roles);
}

TEST(Recording, CanBeReadWhereverItIsCut) {
  std::string content;
  encode(Recording::Process{0, "host", 1, false}, content);
  encode(Recording::Communicator{1, UINT64_MAX, 0, 2}, content);
  std::vector<std::size_t> ends;
  for (int call = 0; call < 3; ++call) {
    encode(Recording::Call{1, Operation::receive, {1 << 20}, 0, {.end = 0.5 * call}}, content);
    ends.push_back(content.size());
  }
  for (std::size_t size = content.find('\n') + 1; size <= content.size(); ++size)
    EXPECT_EQ(decode_recording(content.substr(0, size), "f").calls.size(),
              std::upper_bound(ends.begin(), ends.end(), size) - ends.begin());
  const Recording whole = decode_recording(content, "f");
  EXPECT_EQ(std::tuple(whole.process.rank, whole.communicators[0].hash, whole.calls[2].peer,
                       whole.calls[2].timing.ready, whole.calls[2].timing.end),
            std::tuple(std::optional(0), UINT64_MAX, 0, Timing::kNever, 1.0));
  EXPECT_THROW(decode_recording("echelon-recording 2\n", "f"), InputError);
}

}  // namespace
}  // namespace echelon
