#include <fmt/core.h>
#include <gmock/gmock.h>

#include "scheduler/job/lanes.h"
#include "tests/support/environment.h"
#include "tests/support/plans.h"

namespace echelon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Scenario described(const std::string& keys) {
  return parse_scenario("jobs: [{name: j, " + keys + "}]", "s.yaml");
}

std::vector<Task> tasks_of(const Scenario& scenario, std::optional<TransferKind> kind, int first_rank) {
  std::vector<Task> tasks = unfolded(scenario.jobs[0].graph).tasks();
  std::erase_if(tasks, [&](const Task& task) {
    return task.ranks[0] != first_rank || (task.transfer ? task.transfer->kind != kind : kind.has_value());
  });
  return tasks;
}

std::string passes_on(const Scenario& scenario, int rank) {
  std::string passes;
  for (const Task& task : tasks_of(scenario, std::nullopt, rank)) passes += task.id[0];
  return passes;
}

TEST(Pipeline, SchedulesOrderTheirPasses) {
  const std::string job =
      "parallel: {pp: 3}, batch: {global: 4}, compute: {forward: 1s}, activation: 0, schedule: ";
  EXPECT_EQ(passes_on(described(job + "gpipe"), 1), "ffffbbbbo");
  const Scenario alternating = described(job + "{kind: 1F1B}");
  EXPECT_EQ(passes_on(alternating, 0), "fffbfbbbo");
  EXPECT_EQ(passes_on(alternating, 2), "fbfbfbfbo");
}

TEST(Pipeline, TheBubbleHasItsClosedForm) {
  for (const char* schedule : {"gpipe", "1f1b"}) {
    for (int stages = 1; stages <= 5; ++stages) {
      for (const int micro_batches : {1, 2, 7}) {
        const Scenario scenario =
            described(fmt::format("parallel: {{pp: {}}}, batch: {{global: {}}}, compute: {{forward: 1s, "
                                  "backward: 2s}}, activation: 0, schedule: {}",
                                  stages, micro_batches, schedule));
        EXPECT_DOUBLE_EQ(testing::plain_timeline(scenario.jobs[0].graph).end.count(),
                         3 * (micro_batches + stages - 1));
      }
    }
  }
}

TEST(Pipeline, GradientsGoOutInBuckets) {
  const auto job = [](int zero) {
    return described(
        fmt::format("parallel: {{pp: 2, dp: 2, zero: {}}}, batch: {{global: 6}}, compute: {{forward: 1s}}, "
                    "activation: 1MB, gradients: {{size: 25MB, bucket: 10MB}}",
                    zero));
  };
  std::vector<std::uint64_t> sizes;
  for (const Task& task : tasks_of(job(0), TransferKind::allreduce, 2))
    sizes.push_back(task.transfer->size.count);
  EXPECT_THAT(sizes, ElementsAre(10'000'000, 10'000'000, 5'000'000));
  EXPECT_EQ(tasks_of(job(1), TransferKind::reducescatter, 2).size(), 3U);
  EXPECT_EQ(tasks_of(job(2), TransferKind::reducescatter, 2).size(), 9U);
  EXPECT_EQ(tasks_of(job(2), TransferKind::allgather, 2).size(), 1U);
}

TEST(Pipeline, AModelGivesSizesTimesAndMegatronsRankOrder) {
  const Scenario scenario = described(
      "model: {layers: 96, hidden: 12288, heads: 96, seq: 2048, vocab: 51200}, "
      "parallel: {tp: 8, pp: 8, dp: 4, sequence_parallel: true}, batch: {global: 8, micro: 1}");
  EXPECT_EQ(scenario.jobs[0].graph.rank_count(), 256);
  const Task send = tasks_of(scenario, TransferKind::send, 1).at(0);
  EXPECT_THAT(send.ranks, ElementsAre(1, 33));
  EXPECT_EQ(send.transfer->size.count, 2048U * 12288 * 2 / 8);
  const Task reduce = tasks_of(scenario, TransferKind::allreduce, 1).at(0);
  EXPECT_THAT(reduce.ranks, ElementsAre(1, 9, 17, 25));
  EXPECT_NEAR(reduce.transfer->size.count, 175e9 * 2 / 64, 2e7);
  // About two FLOPs a parameter and token, over 64 GPUs at 150 TFLOP/s.
  EXPECT_NEAR(tasks_of(scenario, std::nullopt, 0).at(0).compute.count(), 2 * 175e9 * 2048 / 64 / 150e12,
              0.003);
}

TEST(Pipeline, IncompleteAndAbsurdDescriptionsAreRefused) {
  const auto refusal = [](const std::string& keys) { return testing::error_of([&] { described(keys); }); };
  EXPECT_THAT(refusal("parallel: {pp: 2}, batch: {global: 2}"), HasSubstr("'compute.forward' or a 'model'"));
  EXPECT_THAT(refusal("parallel: {dp: 4}, batch: {global: 6}"), HasSubstr("multiple of micro x dp = 4"));
  EXPECT_THAT(refusal("parallel: {pp: 9999, dp: 9999}, batch: {global: 1}"), HasSubstr("above the limit"));
  EXPECT_THAT(
      refusal(
          "parallel: {dp: 2}, batch: {global: 2}, compute: {forward: 1s}, gradients: {size: 1TB, bucket: 1}"),
      HasSubstr("use larger buckets"));
}

}  // namespace
}  // namespace echelon
