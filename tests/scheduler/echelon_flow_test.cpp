#include "workload/timeline/echelon_flow.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "sim/engine/model.h"

namespace echelon {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

struct Derived {
  explicit Derived(Scenario from)
      : scenario(std::move(from)),
        timeline(sim::Model(scenario).jobs()[0].timeline),
        flows(derive_echelon_flows(scenario.jobs[0].graph, timeline)) {}
  explicit Derived(const std::string& job)
      : Derived(parse_scenario("jobs: [{name: j, " + job + "}]", "s.yaml")) {}

  const EchelonFlow& flow(const std::string& name) const {
    const auto found =
        std::find_if(flows.begin(), flows.end(), [&](const EchelonFlow& f) { return f.name == name; });
    return flows.at(found - flows.begin());
  }

  std::vector<double> ideal_finishes(const std::string& name, double reference) const {
    std::vector<double> finishes;
    for (const Seconds finish : flow(name).ideal_finishes(Seconds{reference}))
      finishes.push_back(finish.count());
    return finishes;
  }

  Scenario scenario;
  Timeline timeline;
  std::vector<EchelonFlow> flows;
};

auto AreAbout(const std::vector<double>& expected) { return Pointwise(DoubleNear(1e-9), expected); }

// Equation 5: d_j = r.
TEST(EchelonFlow, EachGradientBucketIsACoflow) {
  const Derived job(
      "parallel: {dp: 4}, batch: {global: 4}, compute: {forward: 1s}, gradients: {size: 3GB, bucket: 1GB}");
  ASSERT_EQ(job.flows.size(), 3U);
  for (const EchelonFlow& bucket : job.flows) EXPECT_THAT(job.ideal_finishes(bucket.name, 7), AreAbout({7}));
}

TEST(EchelonFlow, PushesThatOneComputationAwaitsAreACoflow) {
  const Derived job(R"(tasks: [
      {id: g1, compute: 1s, rank: 1}, {id: g2, compute: 2s, rank: 2}, {id: g3, compute: 4s, rank: 3},
      {id: p1, send: 1GB, ranks: [1, 0], flow: push, after: g1},
      {id: p2, send: 1GB, ranks: [2, 0], flow: push, after: g2},
      {id: p3, send: 1GB, ranks: [3, 0], flow: push, after: g3},
      {id: update, compute: 1s, rank: 0, after: [p1, p2, p3]}])");
  EXPECT_THAT(job.ideal_finishes("push", 7), AreAbout({7, 7, 7}));
}

// Equation 6: d_j = r + jT.
TEST(EchelonFlow, GPipeHopsAreSpacedByOneMicroBatch) {
  const Derived job(
      "parallel: {pp: 4}, batch: {global: 4}, schedule: gpipe, compute: {forward: 2s, backward: 5s}, "
      "activation: 30GB");
  for (int stage = 0; stage < 3; ++stage) {
    EXPECT_THAT(job.ideal_finishes(fmt::format("{}->{}", stage, stage + 1), 1), AreAbout({1, 3, 5, 7}));
    EXPECT_THAT(job.ideal_finishes(fmt::format("{}->{}", stage + 1, stage), 1), AreAbout({1, 6, 11, 16}));
  }
}

TEST(EchelonFlow, TheSpacingIsTheReceiversEvenWhenTheSenderIsSlower) {
  const Derived job(R"(tasks: [
      {id: a0, compute: 9s, rank: 0}, {id: a1, compute: 9s, rank: 0, after: a0}, {id: a2, compute: 9s, rank: 0, after: a1},
      {id: x0, send: 1GB, ranks: [0, 1], after: a0}, {id: x1, send: 1GB, ranks: [0, 1], after: a1},
      {id: x2, send: 1GB, ranks: [0, 1], after: a2},
      {id: b0, compute: 2s, rank: 1, after: x0}, {id: b1, compute: 2s, rank: 1, after: [x1, b0]},
      {id: b2, compute: 2s, rank: 1, after: [x2, b1]}])");
  EXPECT_THAT(job.ideal_finishes("0->1", 9), AreAbout({9, 11, 13}));
}

std::string fsdp(int layers, double forward, double backward) {
  std::string tasks;
  for (int i = 0; i < 2 * layers; ++i) {
    tasks += fmt::format("{{id: g{}, allgather: 1GB, ranks: [0, 1], comm: c, flow: gathers}},", i);
    for (const int rank : {0, 1}) {
      tasks +=
          fmt::format("{{id: c{0}.{1}, compute: {2}s, rank: {1}, after: [g{0}{3}]}},", i, rank,
                      i < layers ? forward : backward, i > 0 ? fmt::format(", c{}.{}", i - 1, rank) : "");
    }
  }
  return "tasks: [" + tasks + "]";
}

// Equation 7: d_0 = r, then T_fwd more for i < n and T_bwd more for i >= n.
TEST(EchelonFlow, FsdpGathersAreSpacedByTheirLayers) {
  constexpr int kLayers = 4;
  for (const auto& [forward, backward] : {std::pair{2.0, 2.0}, {2.0, 5.0}}) {
    const std::vector<double> finishes =
        Derived(fsdp(kLayers, forward, backward)).ideal_finishes("gathers", 3);
    ASSERT_EQ(finishes.size(), 2U * kLayers);
    EXPECT_EQ(finishes[0], 3);
    for (int i = 1; i < 2 * kLayers; ++i) {
      // At i = n the paper prints T_bwd, but what runs in that gap is the last forward layer.
      EXPECT_NEAR(finishes[i] - finishes[i - 1], i <= kLayers ? forward : backward, 1e-9) << i;
    }
  }
}

TEST(EchelonFlow, OneForwardOneBackwardNeedsNoFormulaOfItsOwn) {
  const Derived job(
      "parallel: {pp: 2}, batch: {global: 4}, compute: {forward: 1s, backward: 2s}, activation: 0");
  EXPECT_THAT(job.ideal_finishes("0->1", 0), AreAbout({0, 3, 6, 9}));
  EXPECT_THAT(job.ideal_finishes("1->0", 0), AreAbout({0, 3, 6, 8}));
}

TEST(EchelonFlow, ThePapersExampleHasItsTardiness) {
  const Derived job(load_scenario(ECHELON_SOURCE_FOLDER "/examples/paper-figure2.yaml"));
  const EchelonFlow& flow = job.flow("0->1");
  const Seconds reference = job.timeline.start[flow.members[0]];
  EXPECT_THAT(job.ideal_finishes("0->1", reference.count()), ElementsAre(1, 2, 3));
  const auto tardiness = [&](double a, double b, double c) {
    return flow.tardiness(reference, std::array{Seconds{a}, Seconds{b}, Seconds{c}}).count();
  };
  EXPECT_EQ(tardiness(4.5, 6.5, 7), 4.5);  // Fair sharing.
  EXPECT_EQ(tardiness(7, 7, 7), 6);        // One coflow.
  EXPECT_EQ(tardiness(5, 6, 7), 4);        // EchelonFlow.
  EXPECT_EQ(tardiness(0.5, 1, 2), -0.5);
}

}  // namespace
}  // namespace echelon
