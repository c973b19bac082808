#include <gtest/gtest.h>

#include <map>
#include <random>

#include "tests/sim/plain_solver.h"

namespace echelon::sim {
namespace {

using testing::PlainFlow;

TEST(FlowSolver, SolvesACaseByHand) {
  const std::vector<double> capacities = {12, 4};
  const std::vector<LinkUse> first = {{0, 1}}, both = {{0, 1}, {1, 1}}, twice = {{0, 2}};
  FlowSolver solver(capacities);
  const FlowId wide = solver.add(first, {});
  const FlowId narrow = solver.add(both, {});
  solver.solve();
  EXPECT_EQ(solver.rate(narrow), 4);
  EXPECT_EQ(solver.rate(wide), 8);

  const FlowId ring = solver.add(twice, {.weight = 2});
  solver.solve();
  EXPECT_EQ(solver.rate(wide), 2);
  EXPECT_EQ(solver.rate(ring), 4);

  solver.set_share(narrow, {.priority = -1});
  solver.set_cap(wide, 1);
  solver.solve();
  EXPECT_EQ(solver.rate(narrow), 4);
  EXPECT_EQ(solver.rate(ring), 3.5);
}

/// Random changes, each followed by a comparison with the oracle.
void check_against_the_oracle(unsigned seed, std::uint32_t links, std::size_t most_flows) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  std::mt19937 random(seed);
  std::vector<double> capacities(links);
  for (double& capacity : capacities) capacity = 1e9 * static_cast<double>(1 + random() % 4);
  const auto priorities = 1 + seed % 4 * 2;
  const auto share = [&] {
    return Share{1.0 * (random() % priorities), seed % 2 == 0 ? 1 : 0.25 * (1 + random() % 8)};
  };

  FlowSolver solver(capacities);
  std::map<FlowId, PlainFlow> flows;
  std::map<FlowId, double> reported;
  for (int step = 0; step < 150; ++step) {
    for (auto changes = step == 0 ? most_flows : 1 + random() % 3; changes > 0; --changes) {
      const auto action = flows.empty() || step == 0 ? 0 : random() % 6;
      if (action < 2) {
        PlainFlow flow{{}, share()};
        for (std::uint32_t link = random() % links, left = 1 + random() % 4; left > 0 && link < links;
             --left, link += 1 + random() % 7)
          flow.uses.push_back({link, random() % 4 == 0 ? 2.0F : 1.0F});
        const FlowId id = solver.add(flow.uses, flow.share);
        flows[id] = std::move(flow);
        reported[id] = 0;
        continue;
      }
      auto& [id, flow] = *std::next(flows.begin(), random() % flows.size());
      if (action == 2) solver.set_share(id, flow.share = share());
      if (action == 3)
        solver.set_cap(id, flow.cap = random() % 3 == 0 ? kInfinity : 1e8 * (1 + random() % 9));
      if (action < 4) continue;
      solver.remove(id);
      flows.erase(FlowId{id});
    }
    for (const FlowId id : solver.solve()) reported[id] = solver.rate(id);

    std::vector<PlainFlow> plain;
    plain.reserve(flows.size());
    for (const auto& [id, flow] : flows) plain.push_back(flow);
    const std::vector<double> expected = testing::plain_rates(capacities, plain);
    std::size_t index = 0;
    for (const auto& [id, flow] : flows) ASSERT_NEAR(reported[id], expected[index++], 10) << "step " << step;
  }
}

TEST(FlowSolver, AgreesWithThePlainSolverOnSmallNetworks) {
  for (unsigned seed = 0; seed < 40; ++seed) check_against_the_oracle(seed, 10, 12);
}

TEST(FlowSolver, AgreesWithThePlainSolverWhereItWorksLocally) {
  for (unsigned seed = 0; seed < 12; ++seed) check_against_the_oracle(seed, 40 + 15 * seed, 130);
}

}  // namespace
}  // namespace echelon::sim
