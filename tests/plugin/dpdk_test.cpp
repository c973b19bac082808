// DPDK as a guest in someone's process. These run where TEST_TRANSPORT is dpdk.

#include <gmock/gmock.h>
#include <sched.h>

#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST(Dpdk, NoThreadIsPinned) {
  const auto cpus_of = [](pid_t thread) {
    cpu_set_t cpus;
    return sched_getaffinity(thread, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
  };
  Host a, b;
  Link link(a, b);
  EXPECT_EQ(link.transfer(100'000), 100'000);
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task"))
    EXPECT_EQ(cpus_of(std::stoi(thread.path().filename())), cpus_of(getppid()));
}

TEST(Dpdk, ABadSettingIsNamed) {
  const auto error_with = [](const std::string& device, const std::string& address,
                             const std::string& rank = "") {
    return error_of([&] {
      Host({{"ECHELON_DPDK_DEVICE", device}, {"ECHELON_DPDK_ADDRESS", address}, {"LOCAL_RANK", rank}});
    });
  };
  EXPECT_THAT(error_with("net_null0", ""), HasSubstr("ECHELON_DPDK_ADDRESS: local rank 0 needs an entry"));
  EXPECT_THAT(error_with("net_null0", "10.0.0.1/8", "1"),
              HasSubstr("ECHELON_DPDK_DEVICE: local rank 1 needs an entry"));
  EXPECT_THAT(error_with("net_null0", "10.0.0.1/33"), HasSubstr("is not an address like"));
  EXPECT_THAT(error_with("net_af_packet9,iface=absent", "10.0.0.1/8"),
              AllOf(HasSubstr("cannot open"), HasSubstr("a ConnectX must keep"), HasSubstr("DPDK says")));
}

TEST(Dpdk, PortsWithAddressesOfTheirOwnTalkThroughARouter) {
  const Change arp("echo 0 >/proc/sys/net/ipv4/conf/all/arp_ignore",
                   "echo 8 >/proc/sys/net/ipv4/conf/all/arp_ignore");
  const Change router(
      "echo 1 >/proc/sys/net/ipv4/ip_forward && for i in 1 2; do "
      "ip link add r$i up type veth peer name own$i && ip link set own$i up && "
      "echo 8 >/proc/sys/net/ipv4/conf/own$i/arp_ignore && ip addr add 10.6.$i.1/24 dev r$i; done",
      "true");
  const auto behind = [](const std::string& i, const std::string& gateway) {
    return Variables{{"ECHELON_DPDK_DEVICE", "net_null0 net_af_packet" + i + ",iface=own" + i},
                     {"ECHELON_DPDK_ADDRESS", "10.0.0.1/8 10.6." + i + ".9/24"},
                     {"ECHELON_DPDK_GATEWAY", gateway},
                     {"LOCAL_RANK", "1"}};
  };
  Host a(behind("1", "10.6.1.1")), b(behind("2", "10.6.2.1"));
  Link link(a, b);
  EXPECT_EQ(link.transfer(1 << 20), 1 << 20);
  EXPECT_TRUE(link.arrived(0, 1 << 20));
}

}  // namespace
}  // namespace echelon::testing
