#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "tests/support/environment.h"
#include "workload/scenario/scenario.h"
#include "workload/topology/router.h"

namespace echelon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Scenario on(const std::string& topology,
            const std::string& jobs = "{name: j, tasks: [{id: c, compute: 1s, rank: 0}]}") {
  return parse_scenario("topology: " + topology + "\njobs: [" + jobs + "]", "s.yaml",
                        {{ECHELON_SOURCE_FOLDER "/topologies"}});
}

std::vector<std::size_t> counts_of(const std::string& keys) {
  const Topology topology = on("{nic: 1G, generate: " + keys + "}").topology;
  return {topology.gpu_count(), topology.switch_count(), topology.links().size() / 2};
}

std::string job(const std::string& name, int ranks) {
  return fmt::format("{{name: {}, tasks: [{{id: c, compute: 1s, rank: {}}}]}},", name, ranks - 1);
}

TEST(Generators, MakeTheTextbookShapes) {
  EXPECT_THAT(counts_of("leaf-spine, hosts: 16, hosts_per_leaf: 4, oversubscription: '2:1'"),
              ElementsAre(16, 6, 24));
  EXPECT_THAT(counts_of("leaf-spine, hosts: 4"), ElementsAre(4, 1, 4));
  // k = 8: k^3/4 hosts, 5k^2/4 switches and 3k^3/4 links.
  EXPECT_THAT(counts_of("fat-tree, hosts: 128, hosts_per_leaf: 4"), ElementsAre(128, 80, 384));
  EXPECT_THAT(counts_of("rail-optimised, hosts: 8, hosts_per_leaf: 4, host: {gpus: 2, nics: 2, nvlink: 1G}"),
              ElementsAre(16, 8 + 8, 16 + 16 + 16));
  EXPECT_THAT(counts_of("rail-only, hosts: 4, host: {gpus: 8, nics: 8}"), ElementsAre(32, 8, 32));
  EXPECT_THAT(counts_of("torus, dimensions: [4, 3, 2]"), ElementsAre(24, 0, 24 + 24 + 12));
}

TEST(Generators, OversubscriptionIsExactWhateverTheSpines) {
  const Topology topology =
      on("{generate: fat-tree, hosts: 36, nic: 6G, hosts_per_leaf: 6, leaves_per_pod: 3, "
         "oversubscription: 1.5, spines: 5, core_oversubscription: 7}")
          .topology;
  const auto rate = [&](const std::string& from, const std::string& to) {
    double total = 0;
    for (const Link& link : topology.links()) {
      if (topology.names()[link.from].starts_with(from) && topology.names()[link.to].starts_with(to))
        total += link.rate.bits_per_second;
    }
    return total;
  };
  EXPECT_NEAR(rate("h", "leaf") / rate("leaf", "spine"), 1.5, 1e-9);
  EXPECT_NEAR(rate("leaf", "spine") / rate("spine", "core"), 7, 1e-9);
}

TEST(Router, EveryRouteIsAShortestPath) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const NodeIndex nodes = 2 + random() % 12;
    Topology topology;
    topology.rules.routing = static_cast<Routing>(seed % 2);
    std::vector hops(nodes, std::vector<std::size_t>(nodes, 99));
    for (NodeIndex node = 0; node < nodes; ++node) {
      topology.add_host(std::to_string(node));
      for (auto links = node == 0 ? 0 : 1 + random() % 2; links > 0; --links) {
        const NodeIndex other = random() % std::min<NodeIndex>(node, 2 + seed % 9);
        topology.connect(node, other, {{1}});
        hops[node][other] = hops[other][node] = 1;
      }
    }
    for (NodeIndex via = 0; via < nodes; ++via) {
      for (auto& row : hops) {
        for (NodeIndex to = 0; to < nodes; ++to) row[to] = std::min(row[to], row[via] + hops[via][to]);
      }
    }
    Router router(topology);
    for (NodeIndex pair = 0; pair < nodes * nodes; ++pair) {
      NodeIndex at = pair / nodes;
      const NodeIndex to = pair % nodes;
      if (at == to) continue;
      std::vector<LinkIndex> path;
      router.route(at, to, pair, path);
      ASSERT_EQ(path.size(), hops[at][to]);
      for (const LinkIndex link : path)
        ASSERT_EQ(std::exchange(at, topology.links()[link].to), topology.links()[link].from);
      ASSERT_EQ(at, to);
    }
  }
}

TEST(Router, EcmpUsesEveryPath) {
  const Topology topology = on("fat-tree").topology;
  Router router(topology);
  std::set<std::vector<LinkIndex>> paths;
  for (int connection = 0; connection < 1000; ++connection) {
    std::vector<LinkIndex> path;
    router.route(topology.nic_of(0), topology.nic_of(127), connection, path);
    paths.insert(path);
  }
  EXPECT_EQ(paths.size(), 64U);
}

TEST(Placement, ANamedClusterGrowsAndAGivenOneDoesNot) {
  EXPECT_EQ(on("dgx-a100").topology.gpu_count(), 160U);
  EXPECT_EQ(on("DGX-A100", job("j", 1001)).topology.gpu_count(), 1008U);
  EXPECT_EQ(on("dgx-a100", "{name: j, placement: [h99/gpu7], tasks: [{id: c, compute: 1s, rank: 0}]}")
                .jobs[0]
                .placement[0],
            799U);
  EXPECT_THAT(
      testing::error_of([] { on(ECHELON_SOURCE_FOLDER "/topologies/dgx-a100.yaml", job("j", 1001)); }),
      HasSubstr("1001 ranks but the topology has 160 GPUs"));
}

TEST(Placement, AJobSharesAHostOnlyIfItFitsThere) {
  const Scenario scenario =
      on("{generate: leaf-spine, nic: 1G, host: {gpus: 4}}", job("a", 1) + job("b", 2) + job("c", 2));
  EXPECT_THAT(scenario.jobs[1].placement, ElementsAre(1, 2));
  EXPECT_THAT(scenario.jobs[2].placement, ElementsAre(4, 5));
  EXPECT_EQ(scenario.topology.hosts().size(), 2U);
  EXPECT_THAT(on("dgx-a100", "{name: j, placement: [h1, h1, h0], tasks: [{id: c, compute: 1s, rank: 0}]}")
                  .jobs[0]
                  .placement,
              ElementsAre(8, 9, 0));
}

TEST(Generators, MistakesAreNamedWithTheirLine) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{generate: fattree, nic: 1G}", "did you mean 'fat-tree'?"},
      {"{generate: fat-tree}", "needs 'nic'"},
      {"{generate: fat-tree, nic: 1G, oversubscription: 0}", "not a ratio"},
      {"{generate: fat-tree, nic: {rate: 1G, efficiency: 95}}", "not between 0% and 100%"},
      {"{generate: fat-tree, nic: 1G, host: {gpus: 2, nics: 4}}", "from 1 to 2"},
      {"{generate: leaf-spine, nic: 1G, hosts: 1000000, hosts_per_leaf: 1, spines: 60000}", "the limits are"},
      {"{generate: torus, nic: 1G, dimensions: [9999, 9999, 9999]}", "the limits are"},
      {"{hosts: [a, b], host: {gpus: 2, nics: 2}, links: [{between: [a, b], rate: 1G}]}",
       "has several NICs"}};
  for (const auto& [topology, cause] : cases) {
    const std::string error = testing::error_of([&topology = topology] { on(topology); });
    EXPECT_THAT(error, ::testing::AllOf(HasSubstr("s.yaml:1: "), HasSubstr(cause)));
  }
}

}  // namespace
}  // namespace echelon
