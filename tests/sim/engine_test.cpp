#include <gmock/gmock.h>

#include "sim/compare/findings.h"
#include "tests/sim/plain_solver.h"
#include "tests/sim/simulated.h"
#include "tests/support/environment.h"
#include "workload/job/lanes.h"

namespace echelon::sim {
namespace {

using ::testing::HasSubstr;
using testing::job_of;
using testing::Simulated;

/// One iteration with no latency, with every rate found afresh at every event.
double plain_end(const Model& model, const JobOrder& order) {
  const JobModel& job = model.jobs()[0];
  const Traffic& traffic = model.traffic();
  std::vector<std::vector<double>> left(job.steps.size());  // Seconds, or each flow's bytes.
  for (TaskIndex task = 0; task < left.size(); ++task) {
    const Step& step = job.steps[task];
    if (!step.is_transfer()) left[task] = {step.amount};
    if (!step.is_transfer()) continue;
    for (const FlowShape& flow : traffic.flows_of(traffic.patterns[step.pattern]))
      left[task].push_back(step.amount * flow.share);
  }
  for (double now = 0;;) {
    std::vector<bool> done(left.size());
    std::vector<testing::PlainFlow> flows;
    std::vector<double*> sending, computing;
    for (const TaskIndex task : job.graph().order()) {
      const auto waits = job.graph().dependencies(task);
      if (!std::all_of(waits.begin(), waits.end(), [&](TaskIndex other) { return done[other]; })) continue;
      done[task] = true;
      for (std::size_t part = 0; part < left[task].size(); ++part) {
        const bool moves = job.steps[task].is_transfer();
        if (left[task][part] < (moves ? 1e-3 : 1e-12)) continue;
        done[task] = false;
        (moves ? sending : computing).push_back(&left[task][part]);
        if (!moves) continue;
        const auto uses = traffic.links_of(traffic.flows_of(traffic.patterns[job.steps[task].pattern])[part]);
        flows.push_back({{uses.begin(), uses.end()},
                         {1.0 * order.services[task].traffic_class, order.services[task].weight}});
      }
    }
    if (sending.empty() && computing.empty()) return now;
    const std::vector<double> rates = testing::plain_rates(traffic.capacities, flows);
    double step = kInfinity;
    for (const double* seconds : computing) step = std::min(step, *seconds);
    for (std::size_t i = 0; i < rates.size(); ++i) step = std::min(step, *sending[i] / rates[i]);
    for (double* seconds : computing) *seconds -= step;
    for (std::size_t i = 0; i < rates.size(); ++i) *sending[i] -= step * rates[i];
    now += step;
  }
}

TEST(Engine, AgreesWithAPlainSimulation) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Simulated graph(
        job_of(testing::random_tasks(random, 14),
               "topology: {generate: leaf-spine, hosts_per_leaf: 2, oversubscription: 1.5, nic: 1GB/s}"));
    JobOrder order = JobOrder::fair(graph.model.jobs()[0].timeline);
    for (Service& service : order.services)
      service = {{}, 1.0F + random() % 3, static_cast<std::uint16_t>(random() % 3)};
    EXPECT_NEAR(graph.run({.orders = {order}}).end.count(), plain_end(graph.model, order), 1e-6);
  }
}

TEST(Engine, LanesGiveWhatEveryRankWrittenOutGives) {
  for (const char* host : {"{gpus: 4, nics: 2, nvlink: 20GB/s}", "{}"}) {
    const Simulated folded(fmt::format(R"(topology: {{generate: leaf-spine, host: {}, nic: 1GB/s}}
jobs: [{{name: j, layers: 4, parallel: {{tp: 2, pp: 2, dp: 4, zero: 2}}, batch: {{global: 12}}, compute: {{forward: 1s}},
        activation: 300MB, gradients: {{size: 1GB, bucket: 400MB}}}}])",
                                       host));
    Scenario written_out = folded.scenario;
    written_out.jobs[0].graph = unfolded(written_out.jobs[0].graph);
    const Model model(written_out);
    const Outcome expected = simulate(model, {}, Trial::of(model));
    EXPECT_NEAR(folded.end(), expected.end.count(), 1e-6);
    EXPECT_NEAR(folded.run().gpu_busy, expected.gpu_busy, 1e-9);
  }
}

TEST(Engine, JobsKeepTheirStartsAndIterationsUpToTheHorizon) {
  const Outcome outcome = Simulated(R"(horizon: 10.5s
jobs:
  - {name: a, start: 1s, tasks: [{id: c, compute: 1s, rank: 0}, {id: x, send: 1GB, ranks: [0, 1], after: c}]}
  - {name: b, iterations: 3, tasks: [{id: c, compute: 1s, rank: 0}]}
  - {name: c, tasks: [{id: c, compute: 20s, rank: 0}]}
  - {name: d, start: 11s, tasks: [{id: c, compute: 1s, rank: 0}]})")
                              .run();
  EXPECT_EQ(outcome.end.count(), 10.5);
  EXPECT_EQ(outcome.jobs[0].iterations, 4);
  EXPECT_NEAR(outcome.jobs[0].gpu_busy, 5 / 2.0 / 10.5, 1e-12);
  EXPECT_NEAR(outcome.links.at(0).bytes, 4.5e9, 1);
  EXPECT_EQ(outcome.jobs[1].speed(), 1);
  EXPECT_EQ(split_of(outcome.jobs[2]), std::nullopt);
  EXPECT_NEAR(outcome.gpu_busy, (5 + 3 + 10.5) / 5 / 10.5, 1e-12);
}

TEST(Engine, AnIterationSplitsIntoItsParts) {
  const Outcome outcome =
      Simulated(job_of(R"({id: a, compute: 1s, rank: 0}, {id: b, compute: 1s, rank: 0, after: a},
      {id: x, send: 3GB, ranks: [0, 1], after: a}, {id: c, compute: 2s, rank: 1, after: x})"))
          .run();
  const IterationSplit split = split_of(outcome.jobs[0]).value();
  EXPECT_NEAR(split.whole.count(), 6, 1e-9);
  EXPECT_NEAR(split.compute.count(), (1 + 2) / 2.0, 1e-9);
  EXPECT_NEAR(split.overlapped.count(), 1 / 2.0, 1e-9);
  EXPECT_NEAR(split.exposed.count(), (2 + 3) / 2.0, 1e-9);
  EXPECT_NEAR(split.idle.count(), (2 + 1) / 2.0, 1e-9);
}

TEST(Engine, JitterIsSeededAndUnbiased) {
  const auto end = [](int seed, int iterations) {
    return Simulated(fmt::format("hardware: {{jitter: 10%, seed: {}}}\njobs: [{{name: j, iterations: {}, "
                                 "tasks: [{{id: c, compute: 1s, rank: 0}}]}}]",
                                 seed, iterations))
        .end();
  };
  EXPECT_EQ(end(7, 5), end(7, 5));
  EXPECT_NEAR(end(7, 10'000), 10'000, 40);
  double squares = 0;
  for (int seed = 0; seed < 400; ++seed) squares += std::pow(end(seed, 1) - 1, 2);
  EXPECT_NEAR(std::sqrt(squares / 400), 0.1, 0.015);
}

TEST(Engine, AStragglerHoldsItsCollectiveBack) {
  EXPECT_NEAR(Simulated(R"(jobs: [{name: j, stragglers: [{rank: 3, slowdown: 50%}], parallel: {dp: 2, tp: 2},
      batch: {global: 2}, compute: {forward: 1s}, gradients: {size: 1GB}}])")
                  .end(),
              4.5 + 1, 1e-9);
}

TEST(Engine, ACollectiveSlowsTheComputeBesideIt) {
  const auto with = [](const char* transfer) {
    return Simulated(job_of(fmt::format("{{id: c, compute: 4s, rank: 0}}, {{id: w, compute: 1s, rank: 1}}, "
                                        "{{id: x, {}: 2GB, ranks: [0, 1], after: w}}",
                                        transfer),
                            "hardware: {overlap_slowdown: 25%}"))
        .run();
  };
  EXPECT_NEAR(with("allreduce").end.count(), 4 + 2 * (1 - 1 / 1.25), 1e-9);
  EXPECT_NEAR(with("allreduce").jobs[0].compute, 5, 1e-9);
  EXPECT_NEAR(with("send").end.count(), 4, 1e-9);
}

TEST(Engine, ASendWithALateReceiveStallsAfterTheWindow) {
  const auto end = [](const std::string& hardware) {
    return Simulated(job_of("{id: x, send: 3GB, ranks: [0, 1]}, {id: busy, compute: 5s, rank: 1}, "
                            "{id: use, compute: 1s, rank: 1, after: [busy, x]}",
                            hardware))
        .end();
  };
  EXPECT_NEAR(end(""), 6, 1e-9);
  EXPECT_NEAR(end("hardware: {window: 1GB}"), 8, 1e-9);
  EXPECT_NEAR(end("hardware: {window: 0}"), 9, 1e-9);
  EXPECT_NEAR(end("hardware: {window: 3GB}"), 6, 1e-9);
}

TEST(Engine, ASendWhoseReceiveNeverComesIsNamed) {
  const std::string tasks =
      R"({id: x, send: 3GB, ranks: [0, 1], comm: p}, {id: y, send: 1MB, ranks: [0, 1], comm: p},
      {id: a, compute: 1s, rank: 1, after: y}, {id: b, compute: 1s, rank: 1, after: [a, x]})";
  for (const char* horizon : {"", "\nhorizon: 1h"}) {
    EXPECT_THAT(
        testing::error_of(
            [&] { Simulated(job_of(tasks, std::string("hardware: {window: 4MB}") + horizon)).run(); }),
        HasSubstr("send 'x' has no receive until the end of 'a', which waits for 'y', which waits for 'x'"));
  }
}

TEST(Engine, ARunThatWouldNeverEndIsRefused) {
  for (const char* time : {"0", "1ns"}) {
    const Simulated endless(job_of(fmt::format("{{id: c, compute: {}, rank: 0}}", time), "horizon: 1h"));
    EXPECT_THAT(testing::error_of([&] { endless.run(); }), HasSubstr("above the limit"));
  }
}

/// A bulk send and an urgent one with a second of work behind it, 1 GB each.
double end_of_race(const std::string& bulk, const std::string& urgent, int classes,
                   const std::string& more = "") {
  const Simulated race(
      job_of(fmt::format("{{id: bulk, send: 1GB, ranks: {}}}, {{id: urgent, send: 1GB, ranks: {}}}, "
                         "{{id: work, compute: 10s, rank: 1, after: urgent}}",
                         bulk, urgent),
             more));
  return race.run(deadline_rule(race.model, classes)).end.count() - 10;
}

TEST(Plugin, AGateOrdersOnlyItsOwnSender) {
  EXPECT_NEAR(end_of_race("[0, 2]", "[0, 1]", 1), 1 / 0.98, 1e-9);
  EXPECT_NEAR(end_of_race("[2, 1]", "[0, 1]", 1), 2, 1e-9);
  EXPECT_NEAR(end_of_race("[2, 1]", "[0, 1]", 2), 1, 1e-9);
}

TEST(Plugin, AGateFillsInBehindTrafficThatIsSlowElsewhere) {
  const Simulated race(
      job_of("{id: bulk, send: 3GB, ranks: [0, 2]}, {id: urgent, send: 1GB, ranks: [0, 1]}, "
             "{id: work, compute: 10s, rank: 1, after: urgent}",
             "topology: {hosts: [a, b, c], switches: [s], links: [{between: [a, s], rate: 1GB/s}, "
             "{between: [b, s], rate: 0.1GB/s}, {between: [c, s], rate: 1GB/s}]}"));
  const Outcome outcome = race.run(deadline_rule(race.model, 1));
  EXPECT_NEAR(outcome.jobs[0].tardiness.at(0).worst.count(), 3 / (1 - 0.1), 1e-6);
  EXPECT_NEAR(outcome.end.count(), 20, 1e-6);
}

}  // namespace
}  // namespace echelon::sim
