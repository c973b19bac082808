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

/// Changes the guest's network for as long as it lives.
class Change {
 public:
  Change(const std::string& apply, std::string undo) : undo_(std::move(undo)) {
    EXPECT_EQ(std::system(apply.c_str()), 0);
  }
  ~Change() { EXPECT_EQ(std::system(undo_.c_str()), 0); }

 private:
  std::string undo_;
};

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
  EXPECT_THAT(error_of([&] { link.finish({}, receive); }), HasSubstr("retry counter exceeded"));
}

TEST_F(Verbs, MessagesShapedForAdaptiveRoutingArriveWhole) {
  Host a({{"NCCL_IB_ADAPTIVE_ROUTING", "1"}, {"ECHELON_POLICY", "fair"}}), b({}, kNet, 1);
  Link link(a, b, 9 << 20);
  for (const int size : {0, 8192, 8193, 9 << 20}) {
    EXPECT_EQ(link.transfer(size), size);
    EXPECT_TRUE(link.arrived(0, size));
  }
}

TEST_F(Verbs, CreditsPassASaturatedLowClass) {
  const Variables classes{{"ECHELON_DSCP", "46,0"}};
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
