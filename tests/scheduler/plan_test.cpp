#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "base/input_error.h"
#include "base/input_file.h"
#include "scheduler/plan/plan_file.h"
#include "tests/support/environment.h"
#include "tests/support/plans.h"
#include "workload/timeline/timeline.h"

namespace echelon {
namespace {

using ::testing::HasSubstr;

const std::string kStoredPlan = ECHELON_SOURCE_FOLDER "/tests/formats/plan-v1.jsonl";

std::string stored_text() { return read_input_file(kStoredPlan, {1 << 20}); }

std::string random_scenario(std::mt19937& random) {
  std::string tasks;
  for (int i = 0; i < 30; ++i) {
    const std::string after = i == 0 ? "" : fmt::format("t{}, t{}", random() % i, random() % i);
    const unsigned rank = random() % 3;
    const std::string what =
        random() % 2 == 0 ? fmt::format("compute: {}ms, rank: {}", random() % 90, rank)
        : random() % 2 == 0
            ? fmt::format("send: {}MB, ranks: [{}, {}]", random() % 900, rank, (rank + 1) % 3)
            : fmt::format("allreduce: {}MB, ranks: [0, 1, 2], comm: c{}", random() % 900, rank % 2);
    tasks += fmt::format("{{id: t{}, {}, after: [{}]}},", i, what, after);
  }
  return "jobs: [{name: j, tasks: [" + tasks + "]}]";
}

double end_if_finishing_at(const Job& job, const Timeline& timeline, const std::string& id, Seconds finish) {
  std::vector<Seconds> finishes(job.graph.tasks().size());
  for (const TaskIndex task : job.graph.order()) {
    for (const TaskIndex dependency : job.graph.dependencies(task))
      finishes[task] = std::max(finishes[task], finishes[dependency]);
    finishes[task] = job.graph[task].id == id ? finish : finishes[task] + timeline.duration[task];
  }
  return std::max_element(finishes.begin(), finishes.end())->count();
}

TEST(Planner, ADeadlineIsTheLatestFinishThatCostsNothing) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Scenario scenario = parse_scenario(random_scenario(random), "random.yaml");
    const Job& job = scenario.jobs[0];
    const Timeline timeline = testing::plain_timeline(job.graph);
    const JobPlan plan =
        parse_plan(serialize_plan(testing::make_plan(scenario, 4)), "random.plan").jobs.at(0);
    for (const PlannedTransfer& transfer : plan.transfers) {
      const Seconds deadline = plan.deadline(transfer);
      EXPECT_GE(transfer.slack.count(), -1e-8);
      EXPECT_NEAR(end_if_finishing_at(job, timeline, transfer.id, deadline), plan.iteration.count(), 1e-8);
      EXPECT_NEAR(end_if_finishing_at(job, timeline, transfer.id, deadline + Seconds{0.5}),
                  plan.iteration.count() + 0.5, 1e-8);
    }
  }
}

TEST(Planner, WhatCanWaitGetsALowerClass) {
  const Plan plan = testing::make_plan(parse_scenario(R"(jobs: [{name: j, tasks: [
      {id: hidden, allreduce: 25GB, ranks: [0, 1]}, {id: blocking, send: 25GB, ranks: [0, 1]},
      {id: work, compute: 4s, rank: 1, after: blocking}]}])",
                                                      "s.yaml"),
                                       4);
  EXPECT_EQ(plan.jobs[0].transfers.at(0).traffic_class, 2);
  EXPECT_EQ(plan.jobs[0].transfers.at(1).traffic_class, 0);
}

TEST(PlanFile, VersionOneOpensWhole) {
  const Plan plan = load_plan(kStoredPlan);
  const JobPlan& job = plan.jobs.at(0);
  ASSERT_EQ(job.transfers.size(), 3U);
  EXPECT_EQ(job.transfers[2].size.count, 2'000'000'000U);
  EXPECT_EQ(job.transfers[2].ideal_finish.count(), 2);
  EXPECT_EQ(job.deadline(job.transfers[2]).count(), 5);
  EXPECT_EQ(serialize_plan(plan),
            read_input_file(ECHELON_SOURCE_FOLDER "/tests/formats/plan-v2.jsonl", {1 << 20}));
}

TEST(PlanFile, EveryTruncationIsRefused) {
  const std::string text = stored_text();
  for (std::size_t size = 0; size + 1 < text.size(); ++size) {
    EXPECT_THROW(parse_plan(text.substr(0, size), "p"), InputError) << size;
  }
}

TEST(PlanFile, DamageIsNamedWithItsLine) {
  const auto refusal = [](const std::string& from, const std::string& to) {
    std::string text = stored_text();
    text.replace(text.find(from), from.size(), to);
    return testing::error_of([&] { parse_plan(text, "p"); });
  };
  EXPECT_THAT(refusal("\"version\":1", "\"version\":3"), HasSubstr("p:1: the plan has format version 3"));
  EXPECT_THAT(refusal("echelon-plan", "other"), HasSubstr("p:1: this is not a plan"));
  EXPECT_THAT(refusal("\"flow_index\":0", "\"flow_index\":1"),
              HasSubstr("p:7: 'flow_index' must be a whole number below 1"));
  EXPECT_THAT(refusal("[0,1]", "[0,-1]"), HasSubstr("p:3: 'ranks'"));
  EXPECT_THAT(refusal("[0,1]", std::string(100'000, '[')), HasSubstr("p:3: the record is nested"));
}

TEST(PlanFile, NamesStayText) {
  Plan plan = load_plan(kStoredPlan);
  plan.jobs[0].name = "a\n{\"end\":true}\n\"\\";
  const testing::TemporaryFolder folder;
  save_plan(plan, folder / "p");
  EXPECT_EQ(load_plan(folder / "p").jobs.at(0).name, plan.jobs[0].name);
}

}  // namespace
}  // namespace echelon
