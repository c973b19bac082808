// What only RDMA can show. These run in the Soft-RoCE guest, whose network they may change.

#include <gmock/gmock.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr int kNet = driver::kNewestNetVersion;

class Verbs : public ::testing::Test {
 protected:
  void SetUp() override { ASSERT_TRUE(on_rdma()) << "these tests need the guest: ./dev test -k roce"; }
};

TEST_F(Verbs, TheEndsMayUseDifferentGidIndexes) {
  const Change addresses(
      "ip addr add 10.78.0.9/32 dev e1 && ip addr add 10.77.0.102/24 dev e1 && "
      "ip addr del 10.78.0.9/32 dev e1 && ip neigh add 10.77.0.102 lladdr 02:00:00:00:00:02 dev e0",
      "ip addr del 10.77.0.102/24 dev e1");
  const Log log;
  Host a, b({{"NCCL_IB_ADDR_RANGE", "10.77.0.96/28"}}, kNet, 1);
  EXPECT_THAT(log.lines_with("rxe0").at(0), HasSubstr("GID 1 = 10.77.0.1"));
  EXPECT_THAT(log.lines_with("rxe1").at(0), HasSubstr("GID 3 = 10.77.0.102"));
  Link link(a, b);
  EXPECT_EQ(link.transfer(100'000), 100'000);
  EXPECT_TRUE(link.arrived(0, 100'000));
}

TEST_F(Verbs, ANewConnectionFindsAGidWhoseIndexHasMoved) {
  const std::string add = "ip addr add 10.77.0.102/24 dev e1", remove = "ip addr del 10.77.0.102/24 dev e1";
  const Change address(add + " && ip neigh replace 10.77.0.102 lladdr 02:00:00:00:00:02 dev e0", remove);
  Host a, b({{"NCCL_IB_ADDR_RANGE", "10.77.0.96/28"}}, kNet, 1);
  const Change moved(remove + " && sleep 0.3 && ip addr add 10.78.0.9/32 dev e1 && " + add + " && sleep 0.3",
                     "ip addr del 10.78.0.9/32 dev e1");
  Link link(a, b);
  EXPECT_EQ(link.transfer(100'000), 100'000);
  EXPECT_TRUE(link.arrived(0, 100'000));
}

TEST_F(Verbs, APortThatGoesDownIsNamedThoughNothingFails) {
  const Log log;
  Host a, b({}, kNet, 1);
  Link link(a, b);
  {
    const Change down("ip link set p1 down", "ip link set p1 up");
    await([&] { return !log.lines_with("rxe1 reports the event 'port error'").empty(); });
  }
  await([&] { return !log.lines_with("rxe1 reports the event 'port active'").empty(); });
  EXPECT_EQ(link.transfer(100), 100);
}

TEST_F(Verbs, AHostOnTcpAndOneOnVerbsBothNameTheMismatch) {
  Host a({{"ECHELON_TRANSPORT", "tcp"}, {"ECHELON_POLICY", "fair"}}), b({}, kNet, 1);
  driver::Handle handle;
  void* listener = b.net().listen(0, handle);
  EXPECT_THAT(error_of([&] { await([&] { return a.net().connect(0, handle) != nullptr; }); }),
              HasSubstr("uses verbs and this host tcp"));
  EXPECT_THAT(error_of([&] { await([&] { return b.net().accept(listener) != nullptr; }); }),
              HasSubstr("uses tcp and this host verbs"));
  b.net().close_listener(listener);
}

TEST_F(Verbs, TheLockedMemoryLimitIsShownWithItsRemedy) {
  Host a, b({}, kNet, 1);
  Link link(a, b);
  std::vector<char> large(16 << 20);
  const rlimit small{8 << 20, RLIM_INFINITY}, unlimited{RLIM_INFINITY, RLIM_INFINITY};
  ASSERT_EQ(setrlimit(RLIMIT_MEMLOCK, &small), 0);
  ASSERT_EQ(seteuid(65534), 0);  // Root is exempt from the limit.
  const std::string error =
      error_of([&] { b.net().register_memory(link.receiver, large.data(), large.size()); });
  ASSERT_EQ(seteuid(0), 0);
  setrlimit(RLIMIT_MEMLOCK, &unlimited);
  EXPECT_THAT(error, AllOf(HasSubstr("limit is 8192 KiB"), HasSubstr("ulimit -l unlimited")));
}

TEST_F(Verbs, ACutLinkFailsBothEnds) {
  Host a({{"NCCL_IB_TIMEOUT", "14"}, {"NCCL_IB_RETRY_CNT", "6"}}), b({}, kNet, 1);
  Link link(a, b);
  void* first = link.receive({link.incoming(0, 100)});
  void* second = link.receive({link.incoming(0, 100)});
  link.finish({link.send(link.outgoing(0, 100))}, first);
  const Change cut("ip link set p1 nomaster", "ip link set p1 master br0");
  EXPECT_THAT(error_of([&] { link.finish({link.send(link.outgoing(0, 100))}, nullptr); }),
              AllOf(HasSubstr("is lost"), HasSubstr("retry counter exceeded")));
  EXPECT_THAT(error_of([&] { link.finish({}, second); }), HasSubstr("is lost"));
}

TEST_F(Verbs, AnOutageOfTheSetUpNetworkAloneIsSurvived) {
  const Variables impatient{
      {"ECHELON_PEER_TIMEOUT", "2s"}, {"NCCL_IB_TIMEOUT", "17"}, {"NCCL_IB_RETRY_CNT", "6"}};
  Host a(impatient), b(impatient, kNet, 1);
  Link link(a, b);
  const Change outage("tc qdisc add dev lo root netem loss 100%", "tc qdisc del dev lo root");
  void* receive = link.receive({link.incoming(0, 100)});
  for (int i = 0; i < 500; ++i, std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    ASSERT_FALSE(b.net().test(receive, nullptr));
  }
  EXPECT_EQ(link.finish({link.send(link.outgoing(0, 100))}, receive)[0], 100);

  receive = link.receive({link.incoming(0, 100)});
  std::this_thread::sleep_for(std::chrono::milliseconds(300));  // Its credit is acknowledged before the cut.
  const Change cut("ip link set p1 nomaster", "ip link set p1 master br0");
  EXPECT_THAT(error_of([&] { link.finish({}, receive); }), HasSubstr("is lost"));
}

TEST_F(Verbs, MessagesShapedForAdaptiveRoutingArriveWhole) {
  Host a({{"NCCL_IB_ADAPTIVE_ROUTING", "1"}, {"ECHELON_POLICY", "fair"}}), b({}, kNet, 1);
  Link link(a, b, 9 << 20);
  for (const int size : {0, 8192, 8193, 9 << 20}) {
    EXPECT_EQ(link.transfer(size), size);
    EXPECT_TRUE(link.arrived(0, size));
  }
}

void expect_every_size_arrives(Link& link) {
  for (const int size : {0, 1, 16384, 16385, 70'001, 70'001, 70'001, 5 << 20}) {
    EXPECT_EQ(link.transfer(size), size);
    EXPECT_TRUE(link.arrived(0, size)) << size;
  }
}

std::int64_t bytes_sent_on(const std::string& interface) {
  std::int64_t bytes = 0;
  std::ifstream("/sys/class/net/" + interface + "/statistics/tx_bytes") >> bytes;
  return bytes;
}

TEST_F(Verbs, AFusedDeviceStripesOverItsPorts) {
  const Variables both{{"NCCL_IB_HCA", "=rxe0,rxe1"}, {"ECHELON_DSCP", "46,0"}};
  Host a(both), b(both);
  const int ours = a.net().fuse({0, 1}).value(), theirs = b.net().fuse({1, 0}).value();
  EXPECT_STREQ(a.net().properties(ours).name, "rxe0+rxe1");
  EXPECT_EQ(a.net().properties(ours).megabits_per_second, 2 * a.net().properties(0).megabits_per_second);
  const auto fused = b.net().properties(theirs).fused;
  EXPECT_THAT(std::span(fused.devices).first(2), ::testing::ElementsAre(1, 0));

  Link link(a, b, 5 << 20, ours, theirs);
  const std::array before{bytes_sent_on("e0"), bytes_sent_on("e1")};
  link.transfer(2'000'000);
  EXPECT_GT(std::min(bytes_sent_on("e0") - before[0], bytes_sent_on("e1") - before[1]), 990'000);
  expect_every_size_arrives(link);
  for (const auto& [from, to] : {std::pair{ours, 1}, {0, theirs}}) {
    Link uneven(a, b, 5 << 20, from, to);
    expect_every_size_arrives(uneven);
  }
}

TEST_F(Verbs, FusionsAreRefusedOrForgottenAsNcclExpects) {
  Host a({{"NCCL_IB_HCA", "=rxe0,rxe1"}}, 10),
      apart({{"NCCL_IB_HCA", "=rxe0,rxe1"}, {"NCCL_IB_MERGE_NICS", "0"}});
  EXPECT_FALSE(apart.net().fuse({0, 1}));
  ASSERT_EQ(a.net().fuse({0, 1}), 2);
  for (const std::vector<int>& members : {std::vector{0, 0}, {0, 2}, {-1, 1}, {}})
    EXPECT_FALSE(a.net().fuse(members));
  EXPECT_EQ(a.net().devices(), 3);
  EXPECT_EQ(driver::Net::open(a.library(), 10)->devices(), 3);
  EXPECT_STREQ(driver::Net::open(a.library(), 11)->properties(2).name, "rxe0+rxe1");
  EXPECT_EQ(driver::Net::open(a.library(), 11)->devices(), 2);
}

TEST_F(Verbs, SeveralQueuePairsCarryGatedChunksInTurnOrInStripes) {
  for (const char* splits : {"0", "1"}) {
    Host a({{"NCCL_IB_QPS_PER_CONNECTION", "3"}, {"NCCL_IB_SPLIT_DATA_ON_QPS", splits}}), b({}, kNet, 1);
    Link link(a, b, 5 << 20);
    EXPECT_EQ(std::system("test $(rdma resource show qp link rxe0/1 | grep -c 'type RC') = 3"), 0);
    expect_every_size_arrives(link);
    const auto first = a.communicator(), second = a.communicator();
    const Announced urgent(*first, Operation::send), bulk(*second, Operation::allreduce);
    link.transfer(1, &urgent);
    EXPECT_EQ(link.transfer(300'001, &bulk), 300'001);
    EXPECT_TRUE(link.arrived(0, 300'001));
  }
}

TEST_F(Verbs, GpuMemoryIsFlushedOnEveryRail) {
  const Variables direct{{"ECHELON_GPUDIRECT", "on"}, {"NCCL_IB_HCA", "=rxe0,rxe1"}};
  Host a(direct), b(direct);
  EXPECT_EQ(b.net().properties(0).memory_kinds, abi::kHostMemory | abi::kCudaMemory);
  Link link(a, b, 1 << 20, 0, b.net().fuse({1, 0}).value());
  std::vector<std::uint8_t> gpu(100'000);
  const Message in{gpu.data(), gpu.size(),
                   link.to.register_memory(link.receiver, gpu.data(), gpu.size(), abi::kCudaMemory)};
  void* receive = link.receive({in});
  link.finish({link.send(link.outgoing(0, gpu.size()))}, receive);
  for (int round = 0; round < 3; ++round) {
    std::vector<void*> flushes(32);
    for (void*& flush : flushes)
      ASSERT_NE(flush = link.to.flush(link.receiver, std::array{in, link.incoming(0, 0)}), nullptr);
    for (void* flush : flushes) await([&] { return link.to.test(flush, nullptr); });
  }
  EXPECT_TRUE(std::equal(gpu.begin(), gpu.end(), link.source.begin()));
  link.to.deregister_memory(link.receiver, in.memory);
}

TEST_F(Verbs, GpuMemoryIsFlushedThoughTheDeviceNeverOfferedToTakeIt) {
  Host a, b({{"ECHELON_GPUDIRECT", "off"}}, kNet, 1);
  Link link(a, b);
  const Message in{link.sink.data(), 1,
                   link.to.register_memory(link.receiver, link.sink.data(), 1, abi::kCudaMemory)};
  void* flush = link.to.flush(link.receiver, std::array{in});
  ASSERT_NE(flush, nullptr);
  await([&] { return link.to.test(flush, nullptr); });
  link.to.deregister_memory(link.receiver, in.memory);
}

TEST_F(Verbs, WithNoWayToGpuMemoryStagingIsAnnounced) {
  const Log log;
  Host a(Variables{{"ECHELON_GPUDIRECT", "auto"}});
  EXPECT_EQ(a.net().properties(0).memory_kinds, abi::kHostMemory);
  EXPECT_EQ(log.lines_with("NCCL will stage through host memory on rxe0").size(), 1U);
}

TEST_F(Verbs, Ipv6CarriesBothTheSetUpAndTheData) {
  const Change addresses(
      "for i in 0 1; do ip addr add fd77::$((i + 1))/64 dev e$i nodad && "
      "ip neigh add fd77::$((2 - i)) lladdr 02:00:00:00:00:0$((2 - i)) dev e$i; done",
      "ip addr del fd77::1/64 dev e0 && ip addr del fd77::2/64 dev e1");
  // Both addresses are local, so the kernel would pass the packets to its loopback, where no NIC listens.
  const Change over_the_wire(
      "ip -6 rule add pref 2 lookup local && ip -6 rule del pref 0 && "
      "ip -6 rule add pref 1 iif lo to fd77::/64 lookup main && "
      "ip route add fd77::2 dev e0 && ip route add fd77::1 dev e1",
      "ip -6 rule del pref 1 && ip route del fd77::2 dev e0 && ip route del fd77::1 dev e1");
  const Variables six{{"NCCL_IB_ADDR_FAMILY", "AF_INET6"}, {"NCCL_SOCKET_FAMILY", "AF_INET6"}};
  const Log log;
  Host a(six), b(six, kNet, 1);
  EXPECT_THAT(log.lines_with("rxe1").at(0), HasSubstr("= fd77::2"));
  Link link(a, b, 5 << 20);
  expect_every_size_arrives(link);
}

TEST_F(Verbs, CreditsPassASaturatedLowClass) {
  const Variables classes{{"ECHELON_POLICY", "static"}, {"ECHELON_DSCP", "46,0"}};
  Host a(classes), b(classes, kNet, 1);
  const auto here = a.communicator(), there = b.communicator();
  const Announced stuck(*here, Operation::allreduce), opposite(*there, Operation::allreduce);
  Link forward(a, b), backward(b, a);
  // Towards rxe1, everything but DSCP 46 all but stands still. This is undone before the links
  // close, since Soft-RoCE cannot destroy a queue pair whose packets are still queued.
  const Change priorities(
      "tc qdisc add dev p1 root handle 1: prio bands 2 priomap 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 && "
      "tc qdisc add dev p1 parent 1:2 tbf rate 8kbit burst 8k limit 8m && "
      "tc filter add dev p1 parent 1: protocol ip u32 match ip dsfield 0xb8 0xfc flowid 1:1",
      "tc qdisc del dev p1 root");
  forward.receive({forward.incoming(0, 1 << 20)});
  void* saturating = forward.send(forward.outgoing(0, 1 << 20), &stuck);
  // This low-class message needs a credit and acknowledgements from across the saturated link.
  EXPECT_EQ(backward.transfer(100'000, &opposite), 100'000);
  EXPECT_FALSE(a.net().test(saturating, nullptr));
}

}  // namespace
}  // namespace echelon::testing
