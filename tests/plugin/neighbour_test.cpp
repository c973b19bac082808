// Processes that share a host: their gates, and the sends that they relay for each other under PXN.

#include <sys/shm.h>
#include <sys/stat.h>

#include <csignal>
#include <cstring>
#include <random>

#include "base/clock.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "nccl-plugin/host/shared_votes.h"
#include "scheduler/gate/table.h"
#include "scheduler/plan/plan_file.h"
#include "tests/plugin/neighbours.h"
#include "tests/support/plans.h"

namespace echelon::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::SizeIs;

TEST_F(Neighbours, ASendOvertakesAnotherProcesssAllReduce) {
  start(sharing(), Variables{});
  EXPECT_LT(race({*first_, Operation::allreduce}, {*second_, Operation::send}), kSize / 2);
  EXPECT_THAT(log_.lines_with("gates shared through"), SizeIs(2));
}

TEST_F(Neighbours, SeparateJobsAreNotOrdered) {
  start(sharing(), Variables{{"ECHELON_JOB", "k"}});
  race({*first_, Operation::allreduce}, {*second_, Operation::send});
  EXPECT_THAT(totals(), Each(HasSubstr("gated_chunks=0")));
}

TEST_F(Neighbours, AJobsProcessesHearEachOthersVetoesAndNoOtherJobs) {
  plugin::Settings settings;
  settings.shared = folder_ / "shared";
  std::array<Votes, 3> votes;
  std::array<plugin::SharedVotes, 3> shared;
  votes[0].veto(Votes::kNoRoles);
  for (int process = 0; process < 3; ++process) {
    shared.at(process).join(settings, process < 2 ? "j" : "k");
    shared.at(process).exchange(votes.at(process));
  }
  EXPECT_TRUE(votes[1].is_vetoed(0, Votes::kNoRoles));
  EXPECT_FALSE(votes[2].is_vetoed(0, Votes::kNoRoles));
}

TEST_F(Neighbours, APlanForTwoJobsOrdersThemByClass) {
  Plan plan = make_plan(parse_scenario("jobs: [{name: j, tasks: [{id: s, send: 4MiB, ranks: [0, 1]}]},"
                                       "{name: k, tasks: [{id: r, allreduce: 4MiB, ranks: [0, 1]}]}]",
                                       "s.yaml"),
                        2);
  plan.jobs[0].transfers[0].traffic_class = 1;
  save_plan(plan, folder_ / "plan");
  start(sharing({{"ECHELON_PLAN", folder_ / "plan"}, {"RANK", "0"}, {"ECHELON_POLICY", ""}}),
        Variables{{"ECHELON_JOB", "k"}});
  EXPECT_LT(race({*first_, Operation::send, kSize}, {*second_, Operation::allreduce, kSize}), kSize / 2);
}

TEST_F(Neighbours, AlikeProcessesAndThoseWithOrderingOffAreNotGated) {
  start(sharing(), Variables{});
  race({*first_, Operation::allreduce}, {*second_, Operation::allreduce});
  Host unordered(sharing({{"ECHELON_POLICY", "fair"}, {"ECHELON_JOB", "j"}}));
  const auto communicator = unordered.communicator();
  const Announced urgent(*communicator, Operation::send);
  Link link(unordered, b_);
  link.transfer(1, &urgent);
  EXPECT_EQ(gated_chunks(), 0);
}

TEST_F(Neighbours, OnlyTheUserOrTheChosenGroupCanOpenTheTable) {
  const auto mode_of = [](const std::filesystem::path& path) {
    return static_cast<int>(std::filesystem::status(path).permissions()) & 0777;
  };
  const auto mode_of_the_table = [](const std::filesystem::path& file) {
    shmid_ds status{};
    shmctl(segment_named_in(file), IPC_STAT, &status);
    return status.shm_perm.mode & 0777;
  };
  start(sharing());
  EXPECT_EQ(mode_of_the_table(shared_files(".gate").at(0)), 0600);
  EXPECT_EQ(mode_of(folder_ / "shared"), 0700);
  EXPECT_EQ(mode_of(shared_files(".gate").at(0)), 0600);

  Host member({{"ECHELON_JOB", "j"},
               {"ECHELON_SHARED", folder_ / "group"},
               {"ECHELON_GROUP", std::to_string(getegid())}});
  const Link link(member, b_);
  EXPECT_EQ(mode_of(folder_ / "group"), 0770);
  EXPECT_EQ(mode_of(files_in(folder_ / "group").at(0)), 0660);
  EXPECT_EQ(mode_of_the_table(files_in(folder_ / "group").at(0)), 0660);
}

TEST_F(Neighbours, WithNoSafeFolderEachProcessHasItsOwnGateAndSaysSo) {
  std::filesystem::create_directory(folder_ / "shared");
  chmod((folder_ / "shared").c_str(), 0777);
  start(sharing(), Variables{{"ECHELON_SHARED", folder_ / "absent/shared"}});
  race({*first_, Operation::allreduce}, {*second_, Operation::send});
  EXPECT_THAT(totals(), Each(HasSubstr("gated_chunks=0")));
  EXPECT_THAT(
      log_.lines_with("has a gate of its own"),
      ::testing::ElementsAre(HasSubstr("can be written by other users"), HasSubstr("cannot be made")));
}

TEST_F(Neighbours, OneThatIsFrozenHoldsNobodyAndOneThatIsKilledIsForgotten) {
  auto neighbour = busy_neighbour();
  kill(neighbour->id(), SIGSTOP);
  start(sharing());
  EXPECT_GT(gated_chunks(), 0);
  neighbour.reset();
  await([&] { return gated_chunks() == 0; });
}

TEST_F(Neighbours, NothingWrittenInTheTableSpoilsAByte) {
  start(sharing(), Variables{});
  const Announced bulk(*first_, Operation::allreduce), urgent(*second_, Operation::send);
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    void* receive = one_->receive({one_->incoming(0, kSize / 8)});
    two_->transfer(1, &urgent);
    void* send = one_->send(one_->outgoing(0, kSize / 8), &bulk);
    std::string noise(sizeof(GateTable), seed == 0 ? '\0' : '\xff');
    if (seed > 1) std::generate(noise.begin(), noise.end(), std::mt19937(seed));
    void* table = shmat(segment_named_in(shared_files(".gate").at(0)), nullptr, 0);
    std::memcpy(table, noise.data(), noise.size());
    shmdt(table);
    one_->finish({send}, receive);
    EXPECT_EQ(two_->transfer(kSize / 8, &urgent), kSize / 8);
    EXPECT_TRUE(one_->arrived(0, kSize / 8) && two_->arrived(0, kSize / 8));
  }
}

/// Whether the owner has a profiler of the user's chained behind ours.
class Pxn : public Neighbours, public ::testing::WithParamInterface<bool> {};

TEST_P(Pxn, ARelayedSendKeepsItsTagBesideALocalOneInAMultiReceive) {
  save_plan(make_plan(parse_scenario(R"(jobs: [{name: j, tasks: [{id: x, send: 1MB, ranks: [1, 2], comm: ep},
      {id: work, compute: 1s, rank: 2, after: x}, {id: y, send: 2MB, ranks: [1, 2], comm: ep}]}])",
                                     "s.yaml"),
                      3),
            folder_ / "plan");
  const Variables job{{"ECHELON_PLAN", folder_ / "plan"},
                      {"ECHELON_POLICY", "plan"},
                      {"ECHELON_DSCP", "46,26,0"},
                      {"ECHELON_LOG_SENDS", "1"},
                      {"ECHELON_PROFILER", GetParam() ? ECHELON_OTHER_PROFILER : ""},
                      {"OTHER_PROFILER_EVENTS", "2"}};
  const ScopedEnvironment for_the_other_profiler(job);
  const Child owner([&](Child::Message& message) {
    const Host host(Variables{{"RANK", "1"}});
    const auto communicator = host.communicator(5);
    communicator->announce(Operation::send, {1'000'000}, 1);
    message.event = communicator->announce(Operation::send, {2'000'000}, 1);
    message.context = communicator->context();
    Child::rest(message);
  });
  Host relay(Variables{{"RANK", "0"}});
  const auto communicator = relay.communicator(5);
  Link link(relay, b_);
  const Announced local(*communicator, Operation::allgather);
  Announced relayed = local;
  relayed.event = owner.message().event;
  relayed.context = owner.message().context;
  relayed.process = owner.id();

  void* receive = link.receive({link.incoming(0, 100, 0), link.incoming(100, 200, 1)});
  link.finish({link.send(link.outgoing(100, 200, 1), &relayed), link.send(link.outgoing(0, 100, 0), &local)},
              receive, 2);
  EXPECT_TRUE(link.arrived(0, 300));
  EXPECT_THAT(
      log_.lines_with("send bytes=200").at(0),
      HasSubstr("communicator=1000001 operation=send number=1 position=1 role=blocking class=2 source=plan"));
  EXPECT_THAT(log_.lines_with("send bytes=100").at(0), HasSubstr("communicator=1 operation=allgather"));
}

TEST_F(Neighbours, SendsRelayedForItsOwnCommunicatorLeaveAProcessWithOne) {
  constexpr std::uint64_t kHash = 0x1234'5678'9abc'def0;
  const Variables job{{"ECHELON_POLICY", "static"}};
  const Child owner([&](Child::Message& message) {
    const Host host(job);
    const auto other = host.communicator(), communicator = host.communicator(5, 1, kHash);
    message.event = communicator->announce(Operation::send, {1'000'000}, 0);
    message.context = communicator->context();
    Child::rest(message);
  });
  Host relay(job);
  const auto communicator = relay.communicator(5, 0, kHash);
  const Announced local(*communicator, Operation::allreduce);
  Announced relayed = local;
  relayed.event = owner.message().event;
  relayed.context = owner.message().context;
  relayed.process = owner.id();
  {
    Link link(relay, b_);
    for (const Announced* operation : std::array<const Announced*, 3>{&local, &relayed, &local})
      link.transfer(1000, operation);
  }
  EXPECT_THAT(log_.lines_with("closed connection").at(0), HasSubstr("attributed=3 planned=0 gated_chunks=0"));
}

INSTANTIATE_TEST_SUITE_P(Chained, Pxn, ::testing::Bool());

}  // namespace
}  // namespace echelon::testing
