// What is particular to running on top of another net plugin.

#include <gmock/gmock.h>

#include "tests/plugin/order.h"

namespace echelon::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Variables on_minimal(int version, Variables more = {}) {
  const auto file = std::filesystem::path(ECHELON_PLUGIN)
                        .replace_filename("libnccl-net-minimal" + std::to_string(version) + ".so");
  more.emplace("ECHELON_TRANSPORT", "plugin:" + file.string());
  return more;
}

TEST(Vendor, OneThatCannotBeUsedIsNamed) {
  const auto error_with = [](const Variables& variables, int version) {
    return error_of([&] { Host(variables, version); });
  };
  EXPECT_THAT(error_with({{"ECHELON_TRANSPORT", "plugin:absent"}}, 12),
              AllOf(HasSubstr("'absent' cannot be loaded"), HasSubstr("libnccl-net-absent.so")));
  EXPECT_THAT(error_with({{"ECHELON_TRANSPORT", "plugin:" ECHELON_PLUGIN}}, 12),
              HasSubstr("is Echelon itself"));
  EXPECT_THAT(error_with({{"ECHELON_TRANSPORT", "plugin:"}}, 12), HasSubstr("is not known"));
  EXPECT_THAT(error_with(on_minimal(11), 10), HasSubstr("no net interface from v8 to v10"));
}

TEST(Vendor, OnlyTheTablesThatItHasAreFound) {
  const Host host;
  const auto name_in = [&](const char* prefix, int version) {
    const char* name = "";
    error_of([&] { name = host.library().table<const char*>(prefix, version); });
    return std::string(name);
  };
  EXPECT_EQ(name_in("ncclTunerPlugin_v", 4), "");
  const ScopedEnvironment environment(on_minimal(11));
  EXPECT_EQ(name_in("ncclTunerPlugin_v", 4), "Minimal");
  EXPECT_EQ(name_in("ncclCollNetPlugin_v", 11), "Minimal");
  EXPECT_EQ(name_in("ncclTunerPlugin_v", 5) + name_in("ncclCollNetPlugin_v", 12), "");
}

TEST(Vendor, ItGetsEachCommunicatorsContextItsFusionsAndItsFlushes) {
  const Log log;
  Host host(on_minimal(11), driver::kNewestNetVersion, 0, 5);
  host.net().set_attributes(nullptr);
  EXPECT_EQ(log.lines_with("attributes for class 5").size(), 1U);
  EXPECT_STREQ(host.net().properties(host.net().fuse({0}).value()).name, "fused-minimal0");
  EXPECT_EQ(log.lines_with("with GPUDirect").size(), 1U);

  Link link(host, host);
  const Message gpu{link.sink.data(), 1,
                    link.to.register_memory(link.receiver, link.sink.data(), 1, abi::kCudaMemory)};
  void* flush = link.to.flush(link.receiver, std::array{gpu});
  ASSERT_NE(flush, nullptr);
  EXPECT_TRUE(link.to.test(flush, nullptr));
  link.to.deregister_memory(link.receiver, gpu.memory);
}

TEST(Vendor, AnOnlyDeviceIsNotFusedWithNothing) { EXPECT_FALSE(Host(on_minimal(8)).net().fuse({0})); }

TEST(Vendor, OneOfSeveralDevicesCanBeFusedAloneThoughTheVendorFusesNone) {
  const Variables two = on_minimal(8, {{"MINIMAL_AS_RDMA", "1"}, {"NCCL_IB_HCA", "=a,b"}});
  const ScopedEnvironment for_the_vendor(two);
  Host host(two);
  const int alone = host.net().fuse({0}).value();
  EXPECT_EQ(Link(host, host, 100, alone, alone).transfer(100), 100);
}

TEST(Vendor, HostStagingIsAnnounced) {
  const Log log;
  const Host host(on_minimal(8, {{"MINIMAL_HOST_ONLY", "1"}}));
  EXPECT_EQ(log.lines_with("NCCL will stage through host memory").size(), 1U);
}

/// A bulk and an urgent connection through one gate, which has seen both in use.
struct Contest {
  Contest() {
    slow.transfer(1, &bulk);
    fast.transfer(1, &urgent);
  }

  Host a{on_minimal(11, {{"ECHELON_POLICY", "static"}})}, b{on_minimal(11)};
  const std::unique_ptr<Profiler> first = a.communicator(), second = a.communicator();
  const Announced bulk{*first, Operation::allreduce}, urgent{*second, Operation::send};
  Link slow{a, b, kSize}, fast{a, b, kSize};
};

TEST(Vendor, BulkMessagesWaitAtTheGateButNotForASendWithNoReceive) {
  constexpr std::size_t kMessage = 2 * kWindow;
  const StoppedGateClock stopped;
  Contest contest;

  std::array receives{contest.slow.receive({contest.slow.incoming(0, kMessage)}),
                      contest.slow.receive({contest.slow.incoming(kMessage, kMessage)})};
  EXPECT_EQ(contest.fast.try_send(contest.fast.outgoing(0, kMessage), &contest.urgent), nullptr);
  void* send = contest.slow.send(contest.slow.outgoing(0, kMessage), &contest.bulk);
  EXPECT_EQ(contest.slow.try_send(contest.slow.outgoing(kMessage, kMessage), &contest.bulk), nullptr);
  EXPECT_EQ(contest.fast.try_send(contest.fast.outgoing(0, kMessage), &contest.urgent), nullptr);
  contest.slow.finish({send}, receives[0]);
  contest.slow.finish({contest.slow.send(contest.slow.outgoing(kMessage, kMessage), &contest.bulk)},
                      receives[1]);
  EXPECT_TRUE(contest.slow.arrived(0, 2 * kMessage));
}

TEST(Vendor, NoSendOfAGroupedReceiveIsHeldBehindTheOthers) {
  constexpr std::size_t kMessage = 2 * kWindow;
  const StoppedGateClock stopped;
  Contest contest;
  Link& link = contest.slow;
  void* receive = link.receive({link.incoming(0, kMessage, 3), link.incoming(kMessage, kMessage, 5)});
  link.finish({link.send(link.outgoing(kMessage, kMessage, 5), &contest.bulk),
               link.send(link.outgoing(0, kMessage, 3), &contest.bulk)},
              receive, 2);
  EXPECT_TRUE(link.arrived(0, 2 * kMessage));
}

TEST(Vendor, NoBulkMessageSlipsBetweenUrgentOnes) {
  constexpr std::size_t kSmall = 1024, kLarge = 2 * kWindow;
  const StoppedGateClock stopped;
  Contest contest;

  void* bulk_receive = contest.slow.receive({contest.slow.incoming(0, kLarge)});
  void* urgent_receive = contest.fast.receive({contest.fast.incoming(0, kSmall)});
  void* in_flight = contest.fast.send(contest.fast.outgoing(0, kSmall), &contest.urgent);
  for (int i = 0; i < 100; ++i)
    ASSERT_EQ(contest.slow.try_send(contest.slow.outgoing(0, kLarge), &contest.bulk), nullptr);
  contest.fast.finish({in_flight}, urgent_receive);
  contest.slow.finish({contest.slow.send(contest.slow.outgoing(0, kLarge), &contest.bulk)}, bulk_receive);
  EXPECT_TRUE(contest.slow.arrived(0, kLarge));
}

TEST(Vendor, ASendWhoseReceiveCameLateIsNotPassedOverForEver) {
  constexpr std::size_t kMessage = 2 * kWindow;
  Contest contest;
  ASSERT_EQ(contest.fast.try_send(contest.fast.outgoing(0, kMessage), &contest.urgent), nullptr);
  void* late = contest.fast.receive({contest.fast.incoming(0, kMessage)});

  void* overtaking = nullptr;
  void* receive = contest.slow.receive({contest.slow.incoming(0, kMessage)});
  await([&] {
    void* send = contest.slow.try_send(contest.slow.outgoing(0, kMessage), &contest.bulk);
    overtaking = contest.fast.try_send(contest.fast.outgoing(0, kMessage), &contest.urgent);
    if (send != nullptr) {
      contest.slow.finish({send}, receive);
      receive = contest.slow.receive({contest.slow.incoming(0, kMessage)});
    }
    return overtaking != nullptr;
  });
  contest.fast.finish({overtaking}, late);
  EXPECT_TRUE(contest.fast.arrived(0, kMessage));
}

}  // namespace
}  // namespace echelon::testing
