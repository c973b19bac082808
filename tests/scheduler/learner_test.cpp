#include "scheduler/learn/learner.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>

#include "base/input_error.h"
#include "scheduler/learn/recording.h"
#include "workload/trace/recording_program.h"

namespace echelon {
namespace {

using Signatures = std::vector<OperationSignature>;

OperationSignature on(CommunicatorId communicator, std::uint64_t size = 1) {
  return OperationSignature::of(communicator, Operation::allreduce, -1, {size});
}

/// A warm-up, a steady state that repeats itself, and an end.
Signatures pipeline_iteration(std::uint64_t size = 1) {
  Signatures iteration(3, on(1, size));
  for (int batch = 0; batch < 14; ++batch) iteration.insert(iteration.end(), {on(1, size), on(2, size)});
  iteration.push_back(on(3));
  return iteration;
}

/// A rank that enqueues an iteration ahead. Its operations follow each other, and take as long as the mode
/// makes them.
struct Rank {
  Votes votes;
  Learner learner{votes};
  Cursor cursor{votes};
  std::array<double, 3> pace{1, 1.1, 1.2};
  double noise = 0;  // The share by which an iteration may be longer or shorter.
  std::mt19937 random;
  double now = 0;

  std::vector<Cursor::Advice> play(const Signatures& iteration, std::uint8_t peers_iteration = 0) {
    std::vector<Cursor::Advice> advice;
    advice.reserve(iteration.size());
    for (const OperationSignature& signature : iteration)
      advice.push_back(cursor.advise(signature, Role::bulk));
    const double luck = 1 + noise * std::uniform_real_distribution(-1.0, 1.0)(random);
    for (std::size_t at = 0; at < iteration.size(); ++at) {
      const Timing timing{now, now + luck * pace.at(static_cast<std::size_t>(advice[at].mode))};
      now = timing.end;
      if (auto order = learner.observe({iteration[at], timing, advice[at], peers_iteration}))
        cursor.adopt(*order);
    }
    return advice;
  }

  Mode mode_after(
      int iterations, const std::function<Signatures()>& make = [] { return pipeline_iteration(); }) {
    for (int iteration = 0; iteration < iterations; ++iteration) play(make());
    return play(make()).back().mode;
  }

  /// Over those iterations, as a share of its speed with no order.
  double speed_over(int iterations, const Signatures& iteration = pipeline_iteration()) {
    const double began = now;
    for (int played = 0; played < iterations; ++played) play(iteration);
    return pace[2] * iterations * iteration.size() / (now - began);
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

TEST(Period, HasSizesIfTheyRepeatLongEnoughAndOpensAtAMark) {
  const RepeatedIterations sized =
      choose_iterations({6, 20, 50}, {3, 40, 50}, [](std::size_t) { return false; });
  EXPECT_EQ(std::tuple(sized.has_sizes, sized.repetition.period, sized.first), std::tuple(true, 6UL, 30UL));
  const RepeatedIterations plain =
      choose_iterations({6, 19, 50}, {3, 40, 50}, [](std::size_t at) { return at % 3 == 0; });
  EXPECT_EQ(std::tuple(plain.has_sizes, plain.repetition.period, plain.first), std::tuple(false, 3UL, 12UL));
}

TEST(Iterations, TailsComeFromTheFastestUntilThoseAreOld) {
  TailEstimator iterations;
  iterations.add({{0, 2}, {0, 10}}, 10);
  const auto add_slow_iterations = [&](int count) {
    for (int iteration = 0; iteration < count; ++iteration) iterations.add({{0, 12}, {0, 3}}, 12);
  };
  add_slow_iterations(36);
  EXPECT_EQ(iterations.tails(), (std::vector{Seconds{8}, Seconds{0}}));
  add_slow_iterations(6);
  EXPECT_EQ(iterations.tails(), (std::vector{Seconds{0}, Seconds{9}}));
}

TEST(Learner, FindsTheIterationAndNotItsSteadyState) {
  Rank rank;
  rank.play({on(7), on(8), on(7)});
  EXPECT_EQ(rank.mode_after(kFirstOutcome), Mode::learned);
  EXPECT_EQ(rank.learner.period(), pipeline_iteration().size());
  EXPECT_EQ(rank.learner.iteration(), kFirstOutcome + 1);
}

TEST(Learner, DeadlinesFollowTheTimeLeftAndItsDrift) {
  Rank rank;
  rank.mode_after(kFirstOutcome);
  const auto advice = rank.play(pipeline_iteration());
  EXPECT_NEAR((advice.back().due - advice.front().due).count(), 31, 1e-6);
  EXPECT_EQ(advice.back().due, rank.learner.iteration_length());
  rank.pace = {0.5, 0.55, 0.6};
  rank.mode_after(5);
  const auto later = rank.play(pipeline_iteration());
  EXPECT_NEAR((later.back().due - later.front().due).count(), 15.5, 1e-6);
  EXPECT_GT(later.front().offset + later.front().due, advice.back().offset + advice.back().due);
}

TEST(Learner, ReplicasTryTheSameOtherOrders) {
  std::array<Rank, 2> ranks;
  for (Rank& rank : ranks) rank.mode_after(64);
  const auto advice = ranks[0].play(pipeline_iteration());
  const auto replicas = ranks[1].play(pipeline_iteration());
  for (std::size_t at = 0; at < advice.size(); ++at) EXPECT_EQ(advice[at].due, replicas[at].due);
  EXPECT_FALSE(std::is_sorted(advice.begin(), advice.end(),
                              [](const auto& a, const auto& b) { return a.due < b.due; }));
}

TEST(Learner, CopesWithSizesThatVary) {
  Rank rank;
  std::mt19937 random(1);
  EXPECT_EQ(rank.mode_after(kFirstOutcome, [&] { return pipeline_iteration(random()); }), Mode::learned);
}

TEST(Learner, KeepsWhatItKnowsThroughAnInterruption) {
  Rank rank;
  rank.mode_after(kFirstOutcome);
  for (const auto& advice : rank.play({on(9), on(9), on(1)})) EXPECT_EQ(advice.mode, Mode::fair);
  EXPECT_EQ(rank.mode_after(1), Mode::learned);
  EXPECT_EQ(rank.learner.iteration(), kFirstOutcome + 2);
}

TEST(Learner, LearnsAnotherBatchSize) {
  Rank rank;
  rank.mode_after(kFirstOutcome);
  Signatures longer = pipeline_iteration();
  longer.insert(longer.begin() + 3, {on(1), on(2)});
  EXPECT_EQ(rank.mode_after(kFirstOutcome + 1, [&] { return longer; }), Mode::learned);
  EXPECT_EQ(rank.learner.period(), longer.size());
}

TEST(Learner, TakesItsIterationFromAPeerOrAMark) {
  const Signatures part = {on(1), on(2), on(2), on(3), on(4), on(1)};
  Rank told;
  Rank marked;
  Signatures opening = part;
  opening[0] = OperationSignature::of(1, Operation::allreduce, -1, {1}, true);
  for (int iteration = 0; iteration < 3 * 8; ++iteration) {
    told.play(part, short_iteration(iteration / 3));
    marked.play(iteration % 3 == 0 ? opening : part);
  }
  for (const Rank* rank : {&told, &marked})
    EXPECT_EQ(std::pair(rank->learner.period(), rank->learner.iteration()), std::pair(3 * part.size(), 8UL));
}

TEST(Learner, LeavesAJobWithNoPeriodAlone) {
  for (int seed = 0; seed < 5; ++seed) {
    Rank rank;
    std::mt19937 random(seed);
    int steered = 0;
    for (int operation = 0; operation < 5000; ++operation)
      steered += rank.play({on(random() % 3, random() % 4)})[0].mode != Mode::fair ? 1 : 0;
    EXPECT_LE(steered, 5) << "seed " << seed;
  }
}

TEST(Learner, OrdersNothingWhileOneCommunicatorRepeats) {
  Rank rank;
  for (int iteration = 0; iteration < 100; ++iteration)
    ASSERT_EQ(rank.play({on(1, 1), on(1, 2)})[0].mode, Mode::fair);
  EXPECT_EQ(rank.learner.period(), 2);
}

TEST(Trials, CostLittleWhateverLoses) {
  for (const Signatures& iteration :
       {pipeline_iteration(), Signatures{on(1), on(2)}, Signatures{on(1), on(2), on(2, 5)}}) {
    for (const auto& pace : {std::array{1.6, 1.6, 1.0},
                             {1.6, 1.0, 1.0},
                             {1.0, 1.6, 1.0},
                             {1.3, 1.3, 1.0},
                             {1.015, 1.015, 1.0}}) {
      SCOPED_TRACE(::testing::PrintToString(pace) + ", " + std::to_string(iteration.size()) + " operations");
      Rank rank{.pace = pace};
      EXPECT_GE(rank.speed_over(30, iteration), 0.95);
      EXPECT_GE(rank.speed_over(30, iteration), 0.99);
      EXPECT_GE(rank.speed_over(140, iteration), 0.99);
      EXPECT_GE(rank.speed_over(600, iteration), 0.99);
    }
  }
}

TEST(Trials, AJobWithFewOperationsGetsItsGain) {
  Rank rank;
  EXPECT_EQ(rank.mode_after(kFirstOutcome, [] { return Signatures{on(1), on(2)}; }), Mode::learned);
}

TEST(Trials, NoiseSeldomPassesForAGainAndNeverHidesALargeLoss) {
  int mistaken = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    Rank neutral{.pace = {1, 1, 1}, .noise = 0.1, .random = std::mt19937(seed)};
    Rank harmed{.pace = {1.15, 1.15, 1}, .noise = 0.1, .random = std::mt19937(seed)};
    mistaken += neutral.mode_after(40) != Mode::fair ? 1 : 0;
    EXPECT_EQ(harmed.mode_after(40), Mode::fair) << "seed " << seed;
  }
  EXPECT_LE(mistaken, 5);
}

TEST(Trials, AnOrderGoesWhenItStopsHelpingAndComesBack) {
  Rank rank;
  EXPECT_EQ(rank.mode_after(35), Mode::learned);
  rank.pace = {1.3, 1.3, 1.2};
  EXPECT_EQ(rank.mode_after(7), Mode::fair);
  rank.pace = {1, 1.01, 1.01};
  EXPECT_EQ(rank.mode_after(kSecondOutcome - 44), Mode::learned);
}

TEST(Trials, AGivenOrderIsTriedOnceIfItIsStaleAndKeptIfItHelps) {
  Rank stale{.pace = {2, 1, 1}};
  Rank sound;
  for (Rank* rank : {&stale, &sound}) rank->cursor.take_the_order_as_given();
  EXPECT_NEAR(stale.speed_over(150), 150.0 / 151, 1e-3);
  EXPECT_EQ(sound.mode_after(kFirstOutcome), Mode::learned);
}

TEST(Trials, APatternThatKeepsChangingDoesNotKeepPaying) {
  Rank rank{.pace = {1.5, 1.5, 1}};
  for (int pattern = 0; pattern < 3; ++pattern) rank.speed_over(12, pipeline_iteration(pattern + 1));
  for (int pattern = 3; pattern < 8; ++pattern)
    EXPECT_EQ(rank.speed_over(12, pipeline_iteration(pattern + 1)), 1);
}

TEST(Trials, RanksThatMeasureDifferentlyComeToOneOutcome) {
  std::array<Rank, 3> ranks;
  ranks[2].pace = {1.1, 1, 1.1};
  for (int iteration = 0; iteration < 70; ++iteration) {
    const Mode mode = ranks[0].play(pipeline_iteration())[0].mode;
    for (Rank* other : {&ranks[1], &ranks[2]})
      ASSERT_EQ(other->play(pipeline_iteration())[0].mode, mode) << "iteration " << iteration;
    ranks[0].votes.hear(ranks[1].votes.word());
    ranks[1].votes.hear(ranks[2].votes.word());
  }
  EXPECT_EQ(ranks[0].votes.outcome(0), Mode::roles);
}

TEST(Trials, AVetoFromAnotherCountOfIterationsIsNotHeard) {
  Votes own, near, far;
  own.move_to(5);
  near.move_to(6);
  far.move_to(20);
  near.veto(Votes::kNoRoles);
  far.veto(Votes::kNoOrder);
  for (const Votes* other : {&near, &far}) own.hear(other->word());
  EXPECT_TRUE(own.is_vetoed(0, Votes::kNoRoles));
  EXPECT_FALSE(own.is_vetoed(0, Votes::kNoLearnedOrder));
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

using Calls = std::vector<Recording::Call>;

Recording::Call received(double end) { return {1, Operation::receive, {1 << 22}, 0, {.end = end}}; }
Recording::Call sent(Timing timing) { return {2, Operation::send, {1 << 22}, 0, timing}; }
Recording::Call reduced(Timing timing) { return {3, Operation::reducescatter, {1 << 22}, -1, timing}; }
Recording::Call gathered(Timing timing) { return {4, Operation::allgather, {1 << 22}, -1, timing}; }

/// When each call's data would be ready if receives ended at these times and the other calls took none.
std::vector<double> ready_times(const Calls& calls, const std::vector<double>& arrivals = {}) {
  RankProgram program;
  add_recorded_nodes(calls, program);
  std::vector<double> ends;
  std::vector<double> ready(calls.size());
  auto arrival = arrivals.begin();
  for (const auto& node : program.nodes) {
    double start = 0;
    for (const auto& [from, lag] : program.edges_of(node))
      start = std::max(start, lag + (from == RankProgram::kStart ? 0 : ends[from]));
    const bool is_call = node.kind == RankProgram::Kind::call;
    if (is_call) ready[node.detail] = start;
    const bool receives = is_call && calls[node.detail].operation == Operation::receive;
    ends.push_back(receives ? *arrival++ : start + node.duration);
  }
  return ready;
}

TEST(Replay, AnEarlyReceiveIsNotNeededUntilItsTurn) {
  const Calls calls = {received(10), received(12), sent({20, 21}), sent({30, 31})};
  EXPECT_EQ(ready_times(calls, {10, 12}), (std::vector<double>{0, 0, 20, 30}));
  EXPECT_EQ(ready_times(calls, {5, 15}), (std::vector<double>{0, 0, 15, 25}));
  EXPECT_EQ(ready_times(calls, {5, 25}), (std::vector<double>{0, 0, 15, 35}));
}

TEST(Replay, GradientsAfterTheLastReceiveWaitForThemAll) {
  const Calls calls = {received(10), received(20), reduced({30, 31}), reduced({32, 33})};
  EXPECT_EQ(ready_times(calls, {10, 25})[2], 35);
}

TEST(Replay, AQueuedCallWasReadyAsSoonAsItsLike) {
  const Calls calls = {sent({10, 11}), sent({20, 45}), sent({45, 46})};
  EXPECT_EQ(ready_times(calls), (std::vector<double>{10, 20, 30}));
}

TEST(Replay, FasterGathersHelpOnlyIfComputationWaitedForThem) {
  const Calls ahead = {gathered({0, 3}), gathered({10, 17}), gathered({20, 25}), gathered({30, 31})};
  EXPECT_EQ(ready_times(ahead).back(), 30);
  const Calls awaited = {gathered({0, 3}), gathered({8, 15}), gathered({20, 25}), gathered({30, 31})};
  EXPECT_EQ(ready_times(awaited).back(), 15);
}

}  // namespace
}  // namespace echelon
