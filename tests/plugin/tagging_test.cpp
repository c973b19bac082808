#include <gmock/gmock.h>
#include <unistd.h>

#include "nccl-plugin/abi/profiler.h"
#include "nccl-plugin/tags/operation_ring.h"
#include "scheduler/plan/plan_file.h"
#include "tests/plugin/host.h"
#include "tests/support/plans.h"

namespace echelon::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

/// A host that logs its sends, with a connection to itself.
struct Tagged {
  explicit Tagged(Variables variables = {}, int net_version = driver::kNewestNetVersion)
      : host((variables.insert(
                  {{"ECHELON_POLICY", "plan"}, {"ECHELON_LOG_SENDS", "1"}, {"ECHELON_DSCP", "46,26,0"}}),
              variables),
             net_version) {}

  std::string tag_of(const Announced* operation) {
    EXPECT_EQ(link.transfer(100, operation), 100);
    return log.lines_with("send bytes=100 ").back();
  }
  std::string tag_of(const Announced& operation) { return tag_of(&operation); }

  Log log;
  Host host;
  Link link{host, host, 4096};
};

class Releases : public ::testing::TestWithParam<std::pair<int, int>> {};

TEST_P(Releases, SendsCarryTheirCommunicatorOperationAndRole) {
  const auto [net, profiler] = GetParam();
  Tagged tagged({}, net);
  const auto first = tagged.host.communicator(profiler);
  const auto second = tagged.host.communicator(profiler);
  const Announced reduce(*first, Operation::allreduce), gather(*first, Operation::allgather),
      send(*second, Operation::send);
  EXPECT_THAT(tagged.tag_of(send),
              HasSubstr("communicator=2 operation=send number=0 position=-1 role=blocking class=0"));
  EXPECT_THAT(tagged.tag_of(gather),
              HasSubstr("communicator=1 operation=allgather number=1 position=-1 role=gather class=1"));
  EXPECT_THAT(tagged.tag_of(reduce),
              HasSubstr("communicator=1 operation=allreduce number=0 position=-1 role=bulk class=2"));
}

INSTANTIATE_TEST_SUITE_P(NetAndProfiler, Releases,
                         ::testing::Values(std::pair{8, 1}, std::pair{9, 2}, std::pair{10, 3},
                                           std::pair{10, 4}, std::pair{11, 5}, std::pair{11, 6},
                                           std::pair{12, 6}, std::pair{12, 7}));

TEST(Tagging, TheCallbackWinsOverTheOrderOfEvents) {
  Tagged tagged;
  const auto communicator = tagged.host.communicator();
  const Announced reduce(*communicator, Operation::allreduce), gather(*communicator, Operation::allgather);
  Link& link = tagged.link;
  void* receive = link.receive({link.incoming(0, 100)});
  Profiler::Step step = communicator->step(reduce.event, true, 0);
  void* send = nullptr;
  await([&] {
    communicator->step(gather.event, true, 0);
    return (send = link.from.send(link.sender, link.outgoing(0, 100), &step)) != nullptr;
  });
  link.finish({send}, receive);
  EXPECT_THAT(tagged.log.lines_with("send bytes"), ElementsAre(HasSubstr("operation=allreduce")));
}

TEST(Tagging, WithAnotherProfilerSendsGetTheDefaultAndOneWarning) {
  Tagged tagged({{"NCCL_PROFILER_PLUGIN", "inspector"}, {"ECHELON_POLICY", "echelon"}});
  for (int i = 0; i < 3; ++i)
    EXPECT_THAT(tagged.tag_of(nullptr), HasSubstr("communicator=0 operation=unknown"));
  EXPECT_EQ(tagged.log.lines_with("sends cannot be tagged").size(), 1U);
  EXPECT_EQ(tagged.log.lines_with("profiler 'inspector'").size(), 1U);
}

TEST(Tagging, ASendFromAProcessThatCannotBeReadKeepsItsRole) {
  Tagged tagged;
  const auto local = tagged.host.communicator();
  const Host elsewhere;
  Announced relayed(*local, Operation::allreduce);
  relayed.event = elsewhere.communicator()->announce(Operation::send, {1 << 20}, 1);
  relayed.process = getpid() + 1;
  EXPECT_THAT(tagged.tag_of(relayed),
              AllOf(HasSubstr("communicator=4294967295"), HasSubstr("role=blocking")));
}

TEST(Tagging, ForeignAndNullPointersAreNeverFollowed) {
  Tagged tagged;
  const auto communicator = tagged.host.communicator();
  const auto& table = tagged.host.library().table<abi::ProfilerTable<6>>("ncclProfiler_v", 6);
  for (void* stranger : {reinterpret_cast<void*>(0x7f00'dead'b000), static_cast<void*>(nullptr)}) {
    for (std::uint64_t type = 1; type < 1 << 16; type *= 2) {
      abi::Event<6> event{.type = type, .parent = stranger};
      void* handle = nullptr;
      EXPECT_EQ(table.start_event(stranger, &handle, &event), abi::Result::success);
      EXPECT_EQ(table.record_state(stranger, abi::kStepAboutToSend, nullptr), abi::Result::success);
      EXPECT_EQ(table.stop_event(stranger), abi::Result::success);
    }
    Announced orphan(*communicator, Operation::send);
    orphan.event = stranger;
    EXPECT_THAT(tagged.tag_of(orphan),
                HasSubstr("communicator=0 operation=unknown number=0 position=-1 role=unknown"));
  }
}

TEST(Tagging, AnOperationOverwrittenInTheRingKeepsItsRole) {
  Tagged tagged;
  const auto communicator = tagged.host.communicator();
  const Announced old(*communicator, Operation::allgather);
  for (std::size_t i = 0; i < plugin::OperationRing::kCapacity; ++i)
    communicator->announce(Operation::send, {1}, 1);
  EXPECT_THAT(tagged.tag_of(old), HasSubstr("operation=unknown number=0 position=-1 role=gather"));
}

TEST(Tagging, SixteenQueuedAllToAllsAmongAThousandPeersKeepTheirTags) {
  constexpr int kPeers = 1024;
  Tagged tagged;
  const auto communicator = tagged.host.communicator();
  const Announced first(*communicator, Operation::send);
  for (int index = 0; index < 16 * kPeers; ++index) {
    if (index % kPeers == 0) communicator->begin_group();
    for (const Operation operation : {Operation::send, Operation::receive})
      communicator->announce(operation, {1}, index % kPeers);
  }
  EXPECT_THAT(tagged.tag_of(first), HasSubstr("communicator=1 operation=send number=0"));
}

class Planned : public ::testing::Test {
 protected:
  Variables with_plan(const std::string& jobs, Variables more = {{"RANK", "0"}}) {
    save_plan(make_plan(parse_scenario("jobs: [" + jobs + "]", "s.yaml"), 4), folder_ / "plan");
    more["ECHELON_PLAN"] = folder_ / "plan";
    return more;
  }

  static std::string job(const std::string& name) {
    return "{name: " + name + R"(, tasks: [{id: x, allreduce: 1MB, ranks: [0, 1], comm: dp},
        {id: work, compute: 1s, rank: 0, after: x}, {id: y, allreduce: 1MB, ranks: [0, 1], comm: dp}]})";
  }

  TemporaryFolder folder_;
};

// A replayed CUDA graph announces its operations from a callback thread, with a sequence number that stands
// still.
TEST_F(Planned, PositionsGoRoundTheIterationUnderGraphReplay) {
  Tagged tagged(with_plan(job("j")));
  const auto communicator = tagged.host.communicator();
  for (const char* expected :
       {"number=0 position=0 role=bulk class=0", "number=1 position=1 role=bulk class=2",
        "number=2 position=0 role=bulk class=0"}) {
    std::optional<Announced> replayed;
    std::thread([&] { replayed.emplace(*communicator, Operation::allreduce, 1'000'000); }).join();
    EXPECT_THAT(tagged.tag_of(*replayed), HasSubstr(expected));
  }
}

TEST_F(Planned, TheRankComesFromTheMostSpecificVariable) {
  const auto chosen = [&](const Variables& variables) {
    return Tagged(with_plan(job("j") + "," + job("k"), variables)).log.lines_with("net v").at(0);
  };
  EXPECT_THAT(chosen({{"ECHELON_JOB", "k"}, {"SLURM_PROCID", "1"}}), HasSubstr("(job 'k', rank 1)"));
  EXPECT_THAT(chosen({{"ECHELON_JOB", "j"}, {"SLURM_PROCID", "0"}, {"RANK", "1"}}),
              HasSubstr("(job 'j', rank 1)"));
  EXPECT_THAT(chosen({{"ECHELON_JOB", "j"}, {"RANK", "1"}, {"ECHELON_RANK", "0"}}), HasSubstr("rank 0)"));
}

TEST_F(Planned, AnUnusablePlanCostsAWarningAndRolesTakeOver) {
  const auto expect_roles = [](const Variables& variables, const std::string& cause) {
    Tagged tagged(variables);
    EXPECT_THAT(tagged.log.lines_with("without the plan"), ElementsAre(HasSubstr(cause)));
    EXPECT_THAT(tagged.tag_of({*tagged.host.communicator(), Operation::allreduce, 1'000'000}),
                HasSubstr("position=-1 role=bulk"));
  };
  expect_roles({{"ECHELON_PLAN", "/no/such/plan"}, {"RANK", "0"}}, "/no/such/plan: cannot be read");
  expect_roles({{"ECHELON_PLAN", folder_.write("yaml", "\njobs: []")}, {"RANK", "0"}},
               "yaml:2: this is not a plan");
  expect_roles(with_plan(job("j"), {}), "set ECHELON_RANK");
  expect_roles(with_plan(job("j"), {{"RANK", "2"}}), "has 2 ranks, and this process is rank 2");
  expect_roles(with_plan(job("j") + "," + job("k")), "ECHELON_JOB must name");
}

TEST_F(Planned, AnAmbiguousCommunicatorWarnsAndGoesByRole) {
  Tagged tagged(with_plan(
      R"({name: j, tasks: [{id: x, allreduce: 1MB, ranks: [0, 1]}, {id: y, allreduce: 1MB, ranks: [0, 2]},
                                               {id: work, compute: 1s, rank: 0, after: x}]})"));
  const auto communicator = tagged.host.communicator();
  for (int i = 0; i < 2; ++i) {
    EXPECT_THAT(tagged.tag_of({*communicator, Operation::allreduce, 1'000'000}),
                HasSubstr("position=-1 role=bulk"));
  }
  EXPECT_THAT(tagged.log.lines_with("ambiguous"), ElementsAre(HasSubstr("'x' or 'y'")));
}

TEST_F(Planned, ACommunicatorWithinOneHostLeavesThePlanToOthers) {
  Tagged tagged(with_plan(job("j")));
  const auto& table = tagged.host.library().table<abi::ProfilerTable<6>>("ncclProfiler_v", 6);
  void *context = nullptr, *handle = nullptr;
  int wanted = 0;
  table.init(&context, 0, &wanted, nullptr, /*hosts=*/1, 2, 0, nullptr);
  abi::Event<6> event{.type = abi::kCollectiveEvent};
  event.collective = {.function = "AllReduce", .count = 250'000, .data_type = "ncclFloat32"};
  table.start_event(context, &handle, &event);
  const auto first = tagged.host.communicator(), second = tagged.host.communicator();
  EXPECT_THAT(tagged.tag_of({*first, Operation::allreduce, 1'000'000}), HasSubstr("position=0"));
  EXPECT_THAT(tagged.tag_of({*second, Operation::allreduce, 1'000'000}), HasSubstr("position=-1"));
  EXPECT_EQ(tagged.log.lines_with("fit nothing left in the plan").size(), 1U);
}

TEST_F(Planned, APlanForOtherClassesIsNamedAsSuch) {
  EXPECT_THAT(Tagged(with_plan(job("j"))).log.lines_with("was made for"),
              ElementsAre(AllOf(HasSubstr("4 traffic classes"), HasSubstr("--classes 3"))));
  EXPECT_THAT(Tagged(with_plan(job("j"), {{"RANK", "0"}, {"ECHELON_DSCP", "3,2,1,0"}}))
                  .log.lines_with("was made for"),
              IsEmpty());
}

TEST_F(Planned, ByDefaultAPlanWaitsForItsTrial) {
  Tagged tagged(with_plan(job("j"), {{"RANK", "0"}, {"ECHELON_POLICY", ""}}));
  EXPECT_THAT(tagged.tag_of({*tagged.host.communicator(), Operation::allreduce, 1'000'000}),
              HasSubstr("position=0 role=bulk class=2 source=off"));
}

TEST_F(Planned, TheStaticPolicyIgnoresThePlan) {
  Tagged tagged(with_plan(job("j"), {{"RANK", "0"}, {"ECHELON_POLICY", "static"}}));
  EXPECT_THAT(tagged.tag_of({*tagged.host.communicator(), Operation::allreduce, 1'000'000}),
              HasSubstr("position=-1"));
  EXPECT_THAT(tagged.log.lines_with("without the plan"), IsEmpty());
}

}  // namespace
}  // namespace echelon::testing
