#include <gmock/gmock.h>

#include "tests/sim/simulated.h"
#include "tests/support/environment.h"

namespace echelon::sim {
namespace {

using testing::job_of;
using testing::Simulated;

std::string ranks_to(int count, int stride = 1) {
  std::string ranks = "0";
  for (int rank = 1; rank < count; ++rank) ranks += ", " + std::to_string(rank * stride);
  return ranks;
}

double time_of(const std::string& operation, const std::string& ranks, const std::string& topology) {
  return Simulated(
             job_of("{id: x, " + operation + ", ranks: [" + ranks + "]}", "topology: {" + topology + "}"))
      .end();
}

const std::string kStar = "generate: leaf-spine, hosts_per_leaf: 64, nic: {rate: 1GB/s, latency: 1ms}";
const std::string kHosts = "host: {gpus: 4, nics: 4, nvlink: 10GB/s}, nic: 1GB/s";

TEST(Collectives, HaveTheirClosedForms) {
  for (const int n : {2, 3, 8, 20}) {
    const double share = (n - 1.0) / n;
    EXPECT_NEAR(time_of("allreduce: 4GB", ranks_to(n), kStar), 2 * (4 * share + (n - 1) * 0.002), 1e-9);
    EXPECT_NEAR(time_of("allgather: 4GB", ranks_to(n), kStar), 4 * share + (n - 1) * 0.002, 1e-9);
    EXPECT_NEAR(time_of("reducescatter: 4GB", ranks_to(n), kStar), 4 * share + (n - 1) * 0.002, 1e-9);
    EXPECT_NEAR(time_of("alltoall: 4GB", ranks_to(n), kStar), 4 * share + 0.002, 1e-9);
  }
  EXPECT_NEAR(time_of("send: 4GB", "0, 3", kStar), 4.002, 1e-9);
  EXPECT_NEAR(time_of("send: 0", "0, 3", kStar + ", nccl: {launch: 5ms}"), 0.007, 1e-12);
  EXPECT_EQ(time_of("allreduce: 4GB", "2", kStar), 0);
}

TEST(Collectives, ARingIsCountedOnceForEachHopOnALink) {
  const std::string racks = "generate: leaf-spine, hosts_per_leaf: 2, oversubscription: 2, nic: 1GB/s";
  EXPECT_NEAR(time_of("allgather: 4GB", "0, 1, 2, 3", racks), 3, 1e-9);
  EXPECT_NEAR(time_of("allgather: 4GB", "0, 2, 1, 3", racks), 6, 1e-9);
}

TEST(Collectives, RingsUseNvlinkInAHostAndEveryRailBetweenHosts) {
  const std::string rails = "generate: rail-only, " + kHosts;
  EXPECT_NEAR(time_of("allgather: 40GB", ranks_to(4), rails), 30.0 / 10, 1e-9);
  EXPECT_NEAR(time_of("allgather: 8GB", ranks_to(8), rails), 7.0 / 4, 1e-9);
  EXPECT_NEAR(time_of("allgather: 8GB", "0, 4, 1, 5", rails), 6.0 / 2, 1e-9);
  EXPECT_NEAR(time_of("allgather: 8GB", ranks_to(4, 4), rails), 6, 1e-9);
  EXPECT_NEAR(time_of("allgather: 8GB", ranks_to(8),
                      "generate: rail-only, host: {gpus: 4, nics: 2, nvlink: 10GB/s}, nic: 1GB/s"),
              7.0 / 2, 1e-9);
  EXPECT_NEAR(time_of("allgather: 8GB", ranks_to(8),
                      "generate: rail-only, host: {gpus: 4, nics: 4, nvlink: 2GB/s}, nic: 1GB/s"),
              7.0 / 2, 1e-9);
}

TEST(Collectives, PxnKeepsAnAllToAllOffTheSpines) {
  const std::string thin = "generate: rail-optimised, hosts_per_leaf: 2, oversubscription: 8, " + kHosts;
  EXPECT_NEAR(time_of("alltoall: 8GB", ranks_to(8), thin), 6 / 0.25, 1e-9);
  EXPECT_NEAR(time_of("alltoall: 8GB", ranks_to(8), thin + ", nccl: {pxn: true}"), 4, 1e-9);
  EXPECT_NEAR(time_of("alltoall: 8GB", ranks_to(8), "generate: rail-only, " + kHosts), 4, 1e-9);
}

TEST(Collectives, TreesWinOnLatencyAndRingsOnBandwidth) {
  const auto with = [](const char* algorithm, const char* size) {
    return time_of(std::string("allreduce: ") + size, ranks_to(32),
                   kStar + ", nccl: {allreduce: " + algorithm + "}");
  };
  EXPECT_NEAR(with("tree", "0"), 2 * 5 * 0.002, 1e-12);
  EXPECT_NEAR(with("tree", "100GB"), 200.02, 1e-9);
  EXPECT_EQ(with("fastest", "1kB"), with("tree", "1kB"));
  EXPECT_EQ(with("fastest", "100GB"), with("ring", "100GB"));
  for (int n = 2; n < 14; ++n)
    EXPECT_LE(time_of("allreduce: 100GB", ranks_to(n), kStar + ", nccl: {allreduce: tree}"), 200.1) << n;
}

TEST(Collectives, ALargeAllToAllStaysCloseToItsExactTime) {
  // Unequal hosts spread the flows' ends, and one path between them keeps the routes the same.
  std::string hosts, links, sends;
  for (int from = 0; from < 24; ++from) {
    hosts += fmt::format("h{},", from);
    links += fmt::format("{{between: [h{}, s{}], rate: {}MB/s}},", from, from % 2, 700 + 23 * from);
    for (int to = 0; to < 24; ++to) {
      if (to != from) sends += fmt::format("{{id: x{0}-{1}, send: 1GB, ranks: [{0}, {1}]}},", from, to);
    }
  }
  const std::string topology = fmt::format(
      "hosts: [{}], switches: [s0, s1], links: [{} {{between: [s0, s1], rate: 5.5GB/s}}]", hosts, links);
  const double exact = Simulated(job_of(sends, "topology: {" + topology + "}")).end();
  EXPECT_NEAR(time_of("alltoall: 24GB", ranks_to(24), topology) / exact, 1, 0.005);
}

TEST(Collectives, HashedConnectionsCollideAndSteeredOnesDoNot) {
  std::string sends;
  for (int from = 0; from < 8; ++from)
    sends += fmt::format("{{id: x{0}, send: 1GB, ranks: [{0}, {1}]}},", from, from + 8);
  const auto on = [&](const char* routing) {
    return job_of(
        sends, fmt::format("topology: {{generate: leaf-spine, hosts_per_leaf: 8, nic: 1GB/s, routing: {}}}",
                           routing));
  };
  EXPECT_EQ(Simulated(on("destination")).end(), 1);
  const Simulated hashed(on("ecmp"));
  EXPECT_GE(hashed.end(), 1.5);  // Three of the sixteen connections, on one uplink.
  const Model steered(hashed.scenario, {0});
  EXPECT_EQ(simulate(steered, {}, Trial::of(steered)).end.count(), 1);
}

TEST(Collectives, RanksThatCannotReachEachOtherAreNamed) {
  const std::string text = R"(
topology: {hosts: [{name: a, gpus: 2, nics: 2}, b, c], links: [{between: [a/nic0, b], rate: 1G}, {between: [a/nic1, c], rate: 1G}]}
jobs: [{name: j, placement: [a, b, c], tasks: [{id: x, send: 1MB, ranks: [1, 2]}]}])";
  EXPECT_THAT(testing::error_of([&] { Simulated{text}; }),
              ::testing::HasSubstr("no links lead from 'b' to 'c'"));
}

}  // namespace
}  // namespace echelon::sim
