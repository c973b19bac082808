#include <gmock/gmock.h>

#include "sim/policy/crux.h"
#include "sim/search/linear_program.h"
#include "tests/sim/simulated.h"

namespace echelon::sim {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using testing::job_of;
using ::testing::Pointwise;
using testing::Simulated;

/// Each EchelonFlow's tardiness, which for a coflow is its completion time.
std::vector<double> tardiness_under(Policy policy, const std::string& tasks) {
  std::vector<double> times;
  const Outcome outcome = Simulated(job_of(tasks)).run(policy);
  for (const FlowTardiness& flow : outcome.jobs[0].tardiness) times.push_back(flow.worst.count());
  return times;
}

auto are(const std::vector<double>& times) { return Pointwise(DoubleNear(1e-9), times); }

TEST(Policies, ThePapersExampleHasItsTimesAndTardiness) {
  const Scenario scenario = load_scenario(ECHELON_SOURCE_FOLDER "/examples/paper-figure2.yaml");
  const Model model(scenario);
  Trial trial = Trial::of(model);
  trial.detailed = true;
  const std::vector<std::tuple<Policy, double, double>> cases = {
      {Policy::fair, 8.5, 4.5}, {Policy::coflow, 10, 6}, {Policy::echelon_paper, 8, 4}, {Policy::fifo, 8, 4}};
  for (const auto& [policy, end, tardiness] : cases) {
    const Outcome outcome = simulate(model, fixed_rule(policy, model, std::nullopt), trial);
    EXPECT_NEAR(outcome.end.count(), end, 1e-9) << name_of(policy);
    EXPECT_NEAR(outcome.jobs[0].tardiness.at(0).worst.count(), tardiness, 1e-9) << name_of(policy);
  }
}

TEST(Policies, VarysGoesByWhatIsLeft) {
  const auto with = [](const char* size) {
    return tardiness_under(
        Policy::coflow, fmt::format("{{id: a, send: 4GB, ranks: [0, 1]}}, {{id: w, compute: 2s, rank: 0}}, "
                                    "{{id: b, send: {}, ranks: [0, 2], after: w}}",
                                    size));
  };
  EXPECT_THAT(with("1GB"), are({5, 1}));
  EXPECT_THAT(with("3GB"), are({4, 5}));
}

TEST(Policies, VarysLeavesToOthersWhatACoflowDoesNotNeed) {
  // To end with its large flow, the first coflow needs only a quarter of the link that it shares.
  EXPECT_THAT(tardiness_under(Policy::coflow, R"({id: a, send: 4GB, ranks: [0, 1], flow: first},
      {id: b, send: 1GB, ranks: [2, 3], flow: first}, {id: c, send: 6GB, ranks: [2, 4]})"),
              are({4, 7}));
}

TEST(Policies, SincroniaPutsLastWhatBlocksMost) {
  // The wide coflow is the smallest, but it stands in the way of three others.
  std::string tasks;
  for (int port = 0; port < 3; ++port)
    tasks += fmt::format("{{id: w{0}, send: 2GB, ranks: [{0}, {1}], flow: wide}},", port, port + 3);
  for (int port = 0; port < 3; ++port)
    tasks += fmt::format("{{id: n{0}, send: 3GB, ranks: [{0}, {1}]}},", port, port + 3);
  EXPECT_THAT(tardiness_under(Policy::coflow, tasks), are({2, 5, 5, 5}));

  const std::vector<Backlog::Piece> wide = {{0, 2}, {1, 2}, {2, 2}}, first = {{0, 3.2}}, second = {{1, 3.1}},
                                    third = {{2, 3}};
  const std::vector<Backlog> backlogs = {{wide}, {first}, {second}, {third}};
  std::vector<std::uint32_t> order;
  for (const auto& place : CoflowOrder(CoflowOrder::Rule::primal_dual, 3).order(backlogs))
    order.push_back(place.backlog);
  // Port 0 gives up `first`, which cuts the wide one's weight to 3/8. So port 1 gives that up, and so on.
  EXPECT_THAT(order, ElementsAre(3, 2, 0, 1));
}

TEST(Policies, CruxPutsTheMoreIntenseJobFirst) {
  const Simulated two(R"(topology: {generate: leaf-spine, hosts_per_leaf: 2, oversubscription: 2, nic: 1GB/s}
jobs:
  - {name: light, iterations: 1, placement: [h0, h2], tasks: [{id: x, send: 1GB, ranks: [0, 1]}, {id: c, compute: 1s, rank: 1, after: x}]}
  - {name: heavy, iterations: 1, placement: [h1, h3], tasks: [{id: x, send: 2GB, ranks: [0, 1]}, {id: c, compute: 20s, rank: 1, after: x}]})");
  EXPECT_NEAR(two.run(Policy::crux).end.count(), 22, 1e-9);
  EXPECT_NEAR(two.run(Policy::crux, 1).end.count(), 23, 1e-9);
}

TEST(Policies, CruxCutsWhereMostIntensityIsKeptApart) {
  const std::vector<CruxJob> chain = {{10, 1, {1}}, {8, 1, {0}}, {5, 1, {3}}, {1, 1, {2}}};
  EXPECT_THAT(crux_levels(chain, 4), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(crux_levels(chain, 2), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(crux_levels(chain, 1), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(crux_levels({{10, 1, {1}}, {8, 1.5, {0}}}, 2), ElementsAre(1, 0));
}

TEST(Policies, EveryOneFinishesEveryGraph) {
  for (unsigned seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Simulated graph(job_of(testing::random_tasks(random, 12),
                                 seed % 2 == 0 ? "" : "hardware: {window: 50MB, overlap_slowdown: 10%}"));
    const auto bytes_of = [](const Outcome& outcome) {
      std::vector<double> bytes(outcome.links.size());
      std::ranges::transform(outcome.links, bytes.begin(), &LinkCounters::bytes);
      return bytes;
    };
    const std::vector<double> bytes = bytes_of(graph.run());
    for (int policy = 0; policy < static_cast<int>(Policy::echelon); ++policy) {
      for (const std::optional<int> classes : {std::optional<int>(), {1}, {3}}) {
        const Outcome outcome = graph.run(static_cast<Policy>(policy), classes);
        EXPECT_EQ(outcome.jobs[0].iterations, 1);
        EXPECT_GE(outcome.end.count(), graph.model.jobs()[0].timeline.end.count() - 1e-9);
        EXPECT_THAT(bytes_of(outcome), Pointwise(DoubleNear(1), bytes));
      }
    }
  }
}

TEST(LinearProgram, FindsTheBestCorner) {
  EXPECT_NEAR(maximise({3, 5}, {{1, 0, 4}, {0, 2, 12}, {3, 2, 18}}), 36, 1e-9);
  EXPECT_NEAR(maximise({1, 1, 1}, {{1, 1, 0, 1}, {0, 1, 1, 1}, {1, 0, 1, 1}}), 1.5, 1e-9);
  EXPECT_EQ(maximise({1, 1}, {{1, 1, 0}}), 0);
}

}  // namespace
}  // namespace echelon::sim
