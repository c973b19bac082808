// Choosing interfaces, ports, GIDs and markings.

#include <gmock/gmock.h>

#include "bench/driver/rendezvous.h"
#include "nccl-plugin/base/name_filter.h"
#include "nccl-plugin/socket/interfaces.h"
#include "nccl-plugin/transport/dpdk/cores.h"
#include "nccl-plugin/transport/verbs/port_order.h"
#include "nccl-plugin/transport/verbs/verbs_settings.h"
#include "tests/support/environment.h"

namespace echelon::plugin {
namespace {

using ::testing::ElementsAre;

Address address(const std::string& text) { return Address::resolve(text, 0).value(); }

GidEntry gid(int index, const std::string& text, int version) {
  GidEntry entry{.index = index, .roce_version = version};
  const Address parsed = address(text);
  std::copy_backward(parsed.octets().begin(), parsed.octets().end(), entry.gid.end());
  if (parsed.family() == AF_INET) entry.gid[10] = entry.gid[11] = 0xff;
  return entry;
}

int chosen(const std::vector<GidEntry>& table, const GidWishes& wishes = {}) {
  return select_gid(table, wishes).value_or(GidEntry{-1}).index;
}

const std::vector<GidEntry> kMixed{gid(0, "fe80::1", 1),  gid(1, "fe80::1", 2),  gid(2, "fd00::1", 2),
                                   gid(3, "10.0.0.1", 1), gid(4, "10.0.0.1", 2), gid(5, "10.200.0.1", 2)};

TEST(GidSelection, PrefersRoutableVersionTwo) { EXPECT_EQ(chosen(kMixed), 4); }

TEST(GidSelection, FollowsTheOperatorsWishes) {
  EXPECT_EQ(chosen(kMixed, {.index = 1}), 1);
  EXPECT_EQ(chosen(kMixed, {.index = 9}), -1);
  EXPECT_EQ(chosen(kMixed, {.family = AF_INET6}), 2);
  EXPECT_EQ(chosen(kMixed, {.roce_version = 1}), 3);
  EXPECT_EQ(chosen(kMixed, {.range = address("10.192.0.0"), .range_bits = 10}), 5);
  EXPECT_EQ(chosen(kMixed, {.range = address("192.168.0.0"), .range_bits = 16}), -1);
}

TEST(GidSelection, CopesWithHolesAndUnreadableTypes) {
  EXPECT_EQ(chosen({gid(0, "::", 2), gid(3, "fe80::", 2), gid(6, "10.0.0.1", 0), gid(11, "10.0.0.1", 2)}),
            11);
  EXPECT_EQ(chosen({gid(4, "fe80::1", 2), gid(6, "10.0.0.1", 0)}), 6);
  EXPECT_EQ(chosen({}), -1);
}

TEST(GidSelection, TakesARoutableIpv6AddressOverIndexZero) {
  EXPECT_EQ(chosen({gid(0, "fe80::1", 1), gid(1, "fe80::1", 2), gid(2, "2001:db8::1", 1),
                    gid(3, "2001:db8::1", 2)}),
            3);
}

TEST(NameFilter, ReadsNcclsSyntax) {
  EXPECT_TRUE(NameFilter("").accepts("mlx5_0"));
  EXPECT_TRUE(NameFilter("mlx5_1").accepts("mlx5_10"));
  EXPECT_FALSE(NameFilter("=mlx5_1").accepts("mlx5_10"));
  EXPECT_TRUE(NameFilter("^=mlx5_1").accepts("mlx5_10"));
  EXPECT_FALSE(NameFilter("^docker, lo").accepts("lo"));
  EXPECT_TRUE(NameFilter("mlx5_0:2:0:1,mlx5_1").accepts("mlx5_0", 2));
  EXPECT_FALSE(NameFilter("mlx5_0:2:0:1,mlx5_1").accepts("mlx5_0", 1));
  EXPECT_TRUE(NameFilter("mlx5_0::3").accepts("mlx5_0", 1));
}

TEST(Interfaces, AreChosenInNcclsOrder) {
  std::vector<Interface> present{{"lo", address("127.0.0.1"), 8},   {"docker0", address("172.17.0.1"), 16},
                                 {"eth0", address("fe80::1"), 64},  {"eth0", address("10.0.0.1"), 24},
                                 {"eth1", address("10.0.1.1"), 24}, {"ib0", address("10.9.0.1"), 24}};
  const auto hosts = [&](const InterfaceWishes& wishes) {
    std::vector<std::string> found;
    for (const Interface& interface : choose_interfaces(present, wishes))
      found.push_back(interface.address.host());
    return found;
  };
  EXPECT_THAT(hosts({}), ElementsAre("10.9.0.1"));
  EXPECT_THAT(hosts({.names = "eth", .family = AF_INET6}), ElementsAre("fe80::1"));
  present.pop_back();
  EXPECT_THAT(hosts({}), ElementsAre("10.0.0.1", "10.0.1.1"));
  EXPECT_THAT(hosts({.root_host = address("10.0.1.77")}), ElementsAre("10.0.1.1"));
  present.resize(2);
  EXPECT_THAT(hosts({}), ElementsAre("172.17.0.1"));
}

TEST(Markings, OursComeFirstThenNcclsThenTheCommunicators) {
  const auto marks = [](const testing::Variables& variables, int communicator_class) {
    const testing::ScopedEnvironment environment(variables);
    std::vector<std::pair<int, int>> found;
    for (const Marking& marking :
         VerbsSettings::from_environment().markings(Settings::from_environment(), communicator_class)) {
      found.emplace_back(marking.traffic_class, marking.service_level);
    }
    return found;
  };
  using ::testing::Pair;
  EXPECT_THAT(marks({}, -1), ElementsAre(Pair(0, 0)));
  EXPECT_THAT(marks({}, 5), ElementsAre(Pair(5, 5)));
  EXPECT_THAT(marks({{"NCCL_IB_TC", "106"}, {"NCCL_IB_SL", "3"}}, 5), ElementsAre(Pair(106, 3)));
  EXPECT_THAT(marks({{"NCCL_IB_TC", "106"}, {"ECHELON_DSCP", "46,0"}}, -1),
              ElementsAre(Pair(0xba, 0), Pair(2, 0)));
  EXPECT_THAT(marks({{"ECHELON_SL", "2, 1"}, {"NCCL_IB_SL", "3"}}, -1), ElementsAre(Pair(0, 2), Pair(0, 1)));
}

TEST(DpdksCore, MayRunOnCpusOfAnyNumber) {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  for (const int cpu : {128, 129, 383}) CPU_SET(cpu, &allowed);
  EXPECT_EQ(cores_argument(allowed), "--lcores=0@(128,129,383)");
}

TEST(Launcher, FindsTheFirstHostOfASlurmList) {
  EXPECT_EQ(driver::first_slurm_host("gpu[07-12,15],login1"), "gpu07");
  EXPECT_EQ(driver::first_slurm_host("rack[2-3]-n[5,9]"), "rack2-n5");
  EXPECT_EQ(driver::first_slurm_host("a-1,b"), "a-1");
}

TEST(Ports, TheyAreNumberedByPciAddressAndACardsAreAtOneFunction) {
  std::vector<Port> found;
  for (const std::string place : {"", "/sys/a/0000:c1:00.1", "/sys/b/0000:1a:02.3", "/sys/a/0000:c1:00.0"})
    found.push_back(
        {.device = {.name = place, .pci_path = place, .guid = place.empty() ? 0U : place[5], .port = 1}});
  std::vector<std::string> listed;
  for (const Port& port : in_nccls_order(found, {}, {}))
    listed.push_back(port.device.name + " " + port.device.pci_path + " " + std::to_string(port.device.port));
  EXPECT_THAT(listed, ElementsAre("/sys/b/0000:1a:02.3 /sys/b/0000:1a:00.0 1",
                                  "/sys/a/0000:c1:00.0 /sys/a/0000:c1:00.0 1",
                                  "/sys/a/0000:c1:00.1 /sys/a/0000:c1:00.0 2", "  1"));
}

TEST(Ports, NoMoreShareAPlaceThanCanBeFused) {
  std::vector<Port> found(8);
  for (std::size_t index = 0; index < found.size(); ++index)
    found[index].device.pci_path = "/0000:c1:00." + std::to_string(index);
  std::string functions;
  for (const Port& port : in_nccls_order(found, {}, {})) functions += port.device.pci_path.back();
  EXPECT_EQ(functions, "00004444");
}

TEST(Ports, OneThatNcclNumbersOtherwiseGetsAnotherName) {
  std::vector<Port> found{{.device = {.name = "a"}}, {.is_usable = false}, {.device = {.name = "c"}}};
  const auto names_under = [&](int net_version) {
    std::string names;
    for (const Port& port : in_nccls_order(found, {}, VerbsSettings().for_interface(net_version)))
      names += port.device.name + " ";
    return names;
  };
  EXPECT_EQ(names_under(12), "a c-echelon ");
  EXPECT_EQ(names_under(10), "a c ");
}

TEST(Ports, HeadersLeaveMoreOfTheRateAtALargerMtuAndOnInfiniBand) {
  const auto share = [](ibv_mtu mtu, std::uint8_t layer) {
    return plugin::payload_share_of({.active_mtu = mtu, .link_layer = layer});
  };
  EXPECT_NEAR(share(IBV_MTU_1024, IBV_LINK_LAYER_ETHERNET), 0.926, 0.001);
  EXPECT_NEAR(share(IBV_MTU_4096, IBV_LINK_LAYER_ETHERNET), 0.980, 0.001);
  EXPECT_NEAR(share(IBV_MTU_4096, IBV_LINK_LAYER_INFINIBAND), 0.994, 0.001);
}

TEST(InfiniBand, APathIsLocalWithinASubnetAndRoutedByTheFloatingLidBeyond) {
  const auto gid_of = [](std::uint8_t floating_lid, std::uint8_t subnet) {
    return std::array<std::uint8_t, 16>{0xfe, 0xc0, 0, 0, 0, floating_lid, 0, subnet, 1};
  };
  plugin::Port port{
      .number = 2, .first_gid = {1, gid_of(9, 1)}, .attributes = {.link_layer = IBV_LINK_LAYER_INFINIBAND}};
  const auto path_to = [&](std::uint8_t floating_lid, std::uint8_t subnet, bool is_roce = false) {
    const ibv_ah_attr path = path_between(
        port, port.first_gid, {gid_of(floating_lid, subnet), 77, IBV_MTU_4096, is_roce}, {0, 5}, "p");
    return std::array<int, 4>{path.dlid, path.is_global, path.sl, path.port_num};
  };
  EXPECT_EQ(path_to(8, 1), (std::array{77, 0, 5, 2}));
  EXPECT_EQ(path_to(8, 2), (std::array{8, 1, 5, 2}));
  EXPECT_EQ(path_to(0, 2), (std::array{77, 1, 5, 2}));
  EXPECT_THAT(testing::error_of([&] { path_to(8, 1, true); }), ::testing::HasSubstr("link layer mismatch"));
  port.attributes.flags = IBV_QPF_GRH_REQUIRED;
  EXPECT_EQ(path_to(8, 1), (std::array{77, 1, 5, 2}));
}

}  // namespace
}  // namespace echelon::plugin
