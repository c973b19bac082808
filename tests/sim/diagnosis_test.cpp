#include "sim/diagnose/diagnosis.h"

#include <gmock/gmock.h>

#include "base/text.h"
#include "tests/sim/simulated.h"
#include "tests/sim/simulated_recordings.h"
#include "tests/support/environment.h"

namespace echelon::testing {
namespace {

using sim::Fault;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

sim::Diagnosis diagnosis_in(const TemporaryFolder& folder) {
  Notes notes;
  return sim::diagnose(sim::read_recorded_jobs(folder / "", notes).at(0));
}

/// A seeded pipeline with replicas. Its stages are uneven.
std::string random_pipeline(std::mt19937& random, bool has_a_slow_rank, int& slow_rank) {
  const int stages = 1 << random() % 3;
  const int replicas = 2 + static_cast<int>(random() % 3);
  std::vector<std::string> split;
  int layers = 0;
  for (int stage = 0; stage < stages; ++stage) {
    split.push_back(std::to_string(4 + random() % 2));
    layers += std::stoi(split.back());
  }
  slow_rank = static_cast<int>(random() % (stages * replicas));
  return fmt::format(
      "hardware: {{jitter: 5%, seed: {}}}\njobs: [{{name: j, iterations: 10, layers: {}, "
      "parallel: {{split: [{}], pp: {}, dp: {}, zero: {}}}, batch: {{global: {}}}, compute: {{forward: "
      "20ms}}, "
      "activation: 2MB, "
      "gradients: {{size: 40MB, bucket: 10MB}}, stragglers: [{{rank: {}, slowdown: {}%}}]}}]",
      random() % 1000, layers, join(split), stages, replicas, random() % 3, 6 * replicas, slow_rank,
      has_a_slow_rank ? 50 : 0);
}

TEST(Diagnosis, NamesASlowRankAloneAndNoneInAnUnevenPipeline) {
  for (int seed = 0; seed < 60; ++seed) {
    std::mt19937 random(seed);
    int slow_rank = 0;
    const std::string text = random_pipeline(random, seed % 2 == 1, slow_rank);
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, text));
    const TemporaryFolder folder;
    SimulatedRecordings(Simulated(text).scenario).write(folder / "");
    const std::vector<Fault> faults = diagnosis_in(folder).faults;
    EXPECT_EQ(faults.size(), seed % 2);
    for (const Fault& fault : faults) {
      EXPECT_EQ(fault.kind, Fault::Kind::late_rank);
      EXPECT_THAT(fault.ranks, ElementsAre(slow_rank));
    }
  }
}

TEST(Diagnosis, NamesNoneOfManyRanksWhoseWorkVariesByChance) {
  const TemporaryFolder folder;
  SimulatedRecordings(
      Simulated("hardware: {jitter: 20%}\njobs: [{name: j, iterations: 14, parallel: {dp: 256}, batch: "
                "{global: 256}, compute: {forward: 50ms}, gradients: {size: 10MB}}]")
          .scenario)
      .write(folder / "");
  const sim::Diagnosis diagnosis = diagnosis_in(folder);
  EXPECT_EQ(diagnosis.lateness.size(), 256);
  EXPECT_THAT(diagnosis.faults, IsEmpty());
}

TEST(Diagnosis, SeldomNamesOneOfTwoRanksInAShortNoisyRun) {
  std::size_t named = 0;
  for (int seed = 0; seed < 300; ++seed) {
    const TemporaryFolder folder;
    const std::string text = fmt::format(
        "hardware: {{jitter: 20%, seed: {}}}\njobs: [{{name: j, iterations: 8, parallel: {{dp: 2}}, batch: "
        "{{global: 2}}, compute: {{forward: 50ms}}, gradients: {{size: 10MB}}}}]",
        seed);
    SimulatedRecordings(Simulated(text).scenario).write(folder / "");
    const sim::Diagnosis diagnosis = diagnosis_in(folder);
    ASSERT_EQ(diagnosis.lateness.size(), 2) << "seed " << seed;
    named += diagnosis.faults.size();
  }
  RecordProperty("named", named);
  EXPECT_LE(named, 8);
}

TEST(Diagnosis, GivesWhatASlowRankCostsAndWhomItDelays) {
  const auto job = [](int slowdown) {
    return fmt::format(
        "jobs: [{{name: j, iterations: 10, parallel: {{pp: 2, dp: 2}}, batch: {{global: 8}}, compute: "
        "{{forward: 20ms}}, "
        "activation: 1MB, gradients: {{size: 10MB}}, stragglers: [{{rank: 3, slowdown: {}%}}]}}]",
        slowdown);
  };
  const TemporaryFolder folder;
  SimulatedRecordings(Simulated(job(50)).scenario).write(folder / "");
  const sim::Diagnosis diagnosis = diagnosis_in(folder);
  const double lost = (Simulated(job(50)).end() - Simulated(job(0)).end()) / 10;
  ASSERT_EQ(diagnosis.faults.size(), 1);
  EXPECT_NEAR(diagnosis.faults[0].share * diagnosis.iteration.count(), lost, 0.2 * lost);
  EXPECT_THAT(diagnosis.faults[0].victims, ElementsAre(1));
}

/// Four ranks, each on a host of its own. All are in communicator 1, and each pair is in a communicator 2.
class WrittenJob : public ::testing::Test {
 protected:
  explicit WrittenJob(int calls = 12) {
    for (int rank = 0; rank < 4; ++rank) {
      encode(Recording::Process{rank, fmt::format("h{}", rank)}, files_[rank]);
      encode(Recording::Communicator{1, 0xa, rank, 4}, files_[rank]);
      encode(Recording::Communicator{2, 0xbU + rank / 2, rank % 2, 2}, files_[rank]);
      for (int call = 0; call < calls; ++call) finish(rank, call, size_of(call));
    }
  }

  static Bytes size_of(int call) { return {1000U * (1 + call % 3)}; }
  void finish(int rank, int call, Bytes size) {
    encode(Recording::Call{1, Operation::allreduce, size, -1, {0.1 * call, 0.1 * call + 0.05}, size},
           files_[rank]);
  }
  static Recording::Call waiting_in(CommunicatorId communicator, Operation operation, std::uint64_t number,
                                    int peer = -1) {
    return {
        communicator, operation, size_of(0), peer, {operation == Operation::receive ? Timing::kNever : 1.2},
        {},           false,     false,      1.2,  number};
  }
  void stall(int rank, std::vector<Recording::Call> pending, double length = 5) {
    encode(Recording::Stall{length, std::move(pending)}, files_[rank]);
  }
  void stall_in_the_collective(std::initializer_list<int> ranks, double length = 5) {
    for (const int rank : ranks) stall(rank, {waiting_in(1, Operation::allreduce, 12)}, length);
  }
  void link(int from, int to, double busy) {
    encode(to, Recording::Link{0xa, "nic", to, fmt::format("h{}", to), "nic", {100'000'000}, busy},
           files_[from]);
  }

  std::vector<Fault> faults() {
    for (const auto& [rank, content] : files_) std::ofstream(folder_ / std::to_string(rank)) << content;
    return diagnosis_in(folder_).faults;
  }

  std::map<int, std::string> files_;
  TemporaryFolder folder_;
};

TEST_F(WrittenJob, ThatWasKilledWhileHealthyHasNoFinding) {
  finish(0, 12, size_of(12));
  EXPECT_THAT(faults(), IsEmpty());
}

TEST_F(WrittenJob, ThatPausedAndWentOnHasNone) {
  stall_in_the_collective({0, 1, 2});
  for (int rank = 0; rank < 3; ++rank) stall(rank, {}, 0);
  EXPECT_THAT(faults(), IsEmpty());
}

TEST_F(WrittenJob, IsNotStuckAfterOneSecond) {
  stall_in_the_collective({0, 1, 2}, 1);
  EXPECT_THAT(faults(), IsEmpty());
}

struct StartingJob : WrittenJob {
  StartingJob() : WrittenJob(0) {}

  void wait_for_rank_3(double seconds) {
    for (int rank = 0; rank < 3; ++rank) stall(rank, {waiting_in(1, Operation::allreduce, 0)}, seconds);
  }
};

TEST_F(StartingJob, MayPauseForLongerThanARunningOne) {
  wait_for_rank_3(20);
  EXPECT_THAT(faults(), IsEmpty());
  wait_for_rank_3(40);
  EXPECT_THAT(faults().at(0).ranks, ElementsAre(3));
}

TEST_F(WrittenJob, WaitsForARankThatHasEnded) {
  stall_in_the_collective({0, 1, 3});
  const Fault fault = faults().at(0);
  EXPECT_THAT(fault.ranks, ElementsAre(2));
  EXPECT_THAT(fault.victims, ElementsAre(0, 1, 3));
  EXPECT_THAT(fault.summary, HasSubstr("allreduce number 12 of communicator 000000000000000a"));
  EXPECT_THAT(fault.evidence, HasSubstr("Rank 2, on h2, has recorded no wait"));
}

TEST_F(WrittenJob, BlamesNoAbsentRankThatWaitsForAnother) {
  stall_in_the_collective({0, 1});
  stall(2, {waiting_in(2, Operation::receive, 0, 1)});
  stall(3, {});
  const Fault fault = faults().at(0);
  EXPECT_THAT(fault.ranks, ElementsAre(3));
  EXPECT_THAT(fault.victims, ElementsAre(0, 1, 2));
  EXPECT_THAT(fault.evidence, HasSubstr("is running, and has not called it"));
}

TEST_F(WrittenJob, WaitsForARankWithNoRecording) {
  stall_in_the_collective({0, 1, 2});
  files_.erase(3);
  EXPECT_THAT(faults().at(0).ranks, ElementsAre(3));
}

TEST_F(WrittenJob, IsNotStuckOnceItHasRestartedOnFewerRanks) {
  stall_in_the_collective({1, 2, 3});
  encode(Recording::Process{0, "h0", 60'000'000}, files_[9]);
  encode(Recording::Communicator{1, 0xf, 0, 1}, files_[9]);
  files_[9] += std::string(100, '\0');
  EXPECT_THAT(faults(), IsEmpty());
}

TEST_F(WrittenJob, IsStuckThoughAllArrived) {
  stall_in_the_collective({0, 1, 2, 3});
  EXPECT_THAT(faults().at(0).summary, HasSubstr("all its ranks arrived"));
}

TEST_F(WrittenJob, IsOutOfStepAfterARankSkipsACollective) {
  for (int rank = 0; rank < 4; ++rank) finish(rank, 12, size_of(rank == 1 ? 13 : 12));
  EXPECT_THAT(faults().at(0).ranks, ElementsAre(1));
}

TEST_F(WrittenJob, IsOutOfStepOnTheSideThatBrokeItsPattern) {
  for (int rank = 0; rank < 4; ++rank) finish(rank, 12, size_of(rank >= 2 ? 13 : 12));
  EXPECT_THAT(faults().at(0).ranks, ElementsAre(2, 3));
}

TEST_F(WrittenJob, HasASlowNic) {
  for (int from = 0; from < 4; ++from) {
    for (int shift = 1; shift < 4; ++shift)
      link(from, (from + shift) % 4, (from + shift) % 4 == 2 ? 0.5 : 0.1);
  }
  const std::vector<Fault> found = faults();
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].summary, "The link of nic on h2 is slow, for rank 2.");
  EXPECT_THAT(found[0].victims, ElementsAre(0, 1, 3));
}

TEST_F(WrittenJob, HasASlowPath) {
  for (int from = 0; from < 4; ++from) link(from, (from + 1) % 4, from == 3 ? 0.5 : 0.1);
  EXPECT_EQ(faults().at(0).summary, "The path from nic on h3 to nic on h0 is slow, for ranks 0, 3.");
}

}  // namespace
}  // namespace echelon::testing
