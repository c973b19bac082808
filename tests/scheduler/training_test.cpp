#include <fmt/core.h>
#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

#include "tests/support/environment.h"
#include "tests/support/plans.h"
#include "workload/job/lanes.h"
#include "workload/job/training_graph.h"

namespace echelon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Kind = PipelineSchedule::Kind;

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
  // The first stage has an eighth of the layers, and the embedding table.
  EXPECT_NEAR(reduce.transfer->size.count, (173.96e9 / 8 + 51200 * 12288) * 2 / 8, 1e6);
  // About two FLOPs a parameter and token, over 64 GPUs at 150 TFLOP/s.
  EXPECT_NEAR(tasks_of(scenario, std::nullopt, 0).at(0).compute.count(), 2 * 175e9 * 2048 / 64 / 150e12,
              0.003);
}

double uncontended(const std::string& keys) {
  return testing::plain_timeline(described(keys).jobs[0].graph).end.count();
}

TEST(Pipeline, InterleavingAndZeroBubbleShrinkTheBubbleAsPublished) {
  for (int stages = 2; stages <= 5; ++stages) {
    for (const int micro_batches : {stages, 2 * stages, 4 * stages}) {
      const std::string job = fmt::format(
          "parallel: {{pp: {}}}, batch: {{global: {}}}, compute: {{forward: 1s}}, "
          "activation: 0, schedule: ",
          stages, micro_batches);
      for (const int chunks : {1, 2, 3}) {
        EXPECT_NEAR(uncontended(job + fmt::format("{{kind: interleaved, chunks: {}}}", chunks)),
                    3 * (micro_batches + (stages - 1.0) / chunks), 1e-9)
            << job << chunks;
      }
      EXPECT_NEAR(uncontended(job + "zero-bubble"), 3 * micro_batches + (stages - 1), 1e-9) << job;
    }
  }
}

TEST(Training, ShardsExchangeFourTimesALayer) {
  for (const char* topology : {"{gpus: 2, nvlink: 1G}", "{}"}) {
    const Scenario scenario =
        parse_scenario(fmt::format("topology: {{generate: leaf-spine, nic: 1G, host: {}}}\njobs: [{{name: j, "
                                   "layers: 6, parallel: {{tp: 2}}, "
                                   "batch: {{global: 5}}, compute: {{forward: 1s}}, activation: 1MB}}]",
                                   topology),
                       "s.yaml");
    std::uint64_t bytes = 0;
    const std::vector<Task> exchanges = tasks_of(scenario, TransferKind::allreduce, 0);
    for (const Task& task : exchanges) bytes += task.transfer->size.count;
    EXPECT_EQ(bytes, 5U * 6 * 4 * 1'000'000);
    EXPECT_THAT(exchanges.at(0).ranks, ElementsAre(0, 1));
    EXPECT_EQ(testing::make_plan(scenario, 1).jobs[0].transfers.size(),
              scenario.topology.hosts().size() == 1 ? 0 : 120);
  }
}

TEST(Training, FsdpGathersALayerAhead) {
  const std::string job =
      "layers: 4, parallel: {dp: 2, zero: 3}, batch: {global: 2}, compute: {forward: 8s}, gradients: {size: "
      "100GB}";
  EXPECT_EQ(tasks_of(described(job), TransferKind::allgather, 0).size(), 8U);
  EXPECT_EQ(tasks_of(described(job), TransferKind::reducescatter, 0).size(), 4U);
  // Only the first gather and the last reduction, of a second each, are exposed.
  EXPECT_NEAR(uncontended(job), 1 + 24 + 1, 1e-9);
}

TEST(Training, ExpertsExchangeTokensAndReduceApart) {
  const Scenario scenario = described(
      "model: {layers: 3, hidden: 100, seq: 10, experts: 8, top_k: 2}, parallel: {dp: 8, ep: 4}, batch: "
      "{global: 8}");
  const std::vector<Task> exchanges = tasks_of(scenario, TransferKind::alltoall, 4);
  ASSERT_EQ(exchanges.size(), 3U * 4);
  EXPECT_THAT(exchanges[0].ranks, ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(exchanges[0].transfer->size.count, 10U * 100 * 2 * 2);
  const Task experts = tasks_of(scenario, TransferKind::allreduce, 1).at(0);
  EXPECT_THAT(experts.ranks, ElementsAre(1, 5));
  EXPECT_EQ(experts.transfer->size.count, 3U * 2 * 8 * 100 * 100 * 2);
}

TEST(Pipeline, DualPipeHasItsPublishedBubble) {
  // With a pair that takes F + B, and W = F = B / 2, the paper's (PP / 2 - 1)(F&B + B - 3W) is 2 (PP / 2 - 1)
  // F.
  for (int half = 1; half <= 4; ++half) {
    const auto time = [&](const char* schedule, int stages) {
      return uncontended(
          fmt::format("parallel: {{pp: {}}}, batch: {{global: 20}}, compute: {{forward: 1s}}, activation: 0, "
                      "schedule: {}",
                      stages, schedule));
    };
    EXPECT_LE(time("dualpipe", 2 * half), 60 + 2 * (half - 1) + 1e-9);
    EXPECT_LE(time("dualpipe-v", half), 60 + (half - 1) + 1e-9);
    EXPECT_GE(time("dualpipe-v", half), 60 + (half - 1) / 2.0 - 1e-9);
  }
}

TEST(Pipeline, TheEndStagesHoldTheEmbeddingsAndSumThemIfTied) {
  const auto job = [](const char* tied) {
    return described(
        fmt::format("model: {{layers: 8, hidden: 100, seq: 10, vocab: 5000, tied: {}}}, parallel: {{pp: 3, "
                    "dp: 2, split: [2, 4, 2]}}, batch: {{global: 2}}",
                    tied));
  };
  const auto reduced = [&](int rank) {
    return tasks_of(job("false"), TransferKind::allreduce, rank).at(0).transfer->size.count;
  };
  EXPECT_EQ(reduced(0), reduced(2) / 2 + 5000 * 100 * 2);
  EXPECT_EQ(reduced(4), reduced(0));
  EXPECT_EQ(tasks_of(job("false"), TransferKind::allreduce, 0).size(), 1U);
  const Task sum = tasks_of(job("true"), TransferKind::allreduce, 0).at(1);
  EXPECT_THAT(sum.ranks, ElementsAre(0, 4));
  EXPECT_EQ(sum.transfer->size.count, 5000U * 100 * 2);
}

TEST(Pipeline, RanksTakeTheOrderThatIsGiven) {
  const Scenario scenario = described(
      "parallel: {tp: 2, cp: 2, pp: 3, dp: 2, order: tp-cp-pp-dp}, batch: {global: 2}, compute: {forward: "
      "1s}, activation: 1, kv: 1, gradients: {size: 1}");
  EXPECT_THAT(tasks_of(scenario, TransferKind::send, 0).at(0).ranks, ElementsAre(0, 4));
  EXPECT_THAT(tasks_of(scenario, TransferKind::allgather, 0).at(0).ranks, ElementsAre(0, 2));
  EXPECT_THAT(tasks_of(scenario, TransferKind::allreduce, 0).at(0).ranks, ElementsAre(0, 2, 12, 14));
}

TEST(Training, ContextShardsExchangeKeysAndValues) {
  const Scenario scenario = described(
      "model: {layers: 3, hidden: 512, heads: 4, kv_heads: 1, seq: 1000}, parallel: {cp: 4, pp: 1}, batch: "
      "{global: 1}");
  const std::vector<Task> gathers = tasks_of(scenario, TransferKind::allgather, 0);
  ASSERT_EQ(gathers.size(), 2U * 3);
  EXPECT_EQ(gathers[0].transfer->size.count, 2U * 1000 * 128 * 2);
  EXPECT_EQ(tasks_of(scenario, TransferKind::reducescatter, 0).size(), 3U);
  // Three exchanges of a second, beside computations of one and two.
  const std::string job =
      "parallel: {cp: 2}, batch: {global: 1}, compute: {forward: 10s}, kv: 25GB, gradients: {size: 0}, "
      "overlap: ";
  EXPECT_NEAR(uncontended(job + "{cp: false}"), 33, 1e-9);
  EXPECT_NEAR(uncontended(job + "{cp: true}"), 30, 1e-9);
}

TEST(Training, HsdpShardsInAGroupAndReducesAcrossGroups) {
  const Scenario scenario = described(
      "parallel: {dp: 6, shard: 2}, batch: {global: 6}, compute: {forward: 1s}, gradients: {size: 8MB}, "
      "gradient_precision: fp32");
  const Task gather = tasks_of(scenario, TransferKind::allgather, 2).at(0);
  EXPECT_THAT(gather.ranks, ElementsAre(2, 3));
  EXPECT_EQ(gather.transfer->size.count, 4'000'000U);
  const Task scatter = tasks_of(scenario, TransferKind::reducescatter, 2).at(0);
  EXPECT_EQ(scatter.transfer->size.count, 8'000'000U);
  EXPECT_EQ(scatter.transfer->communicator, gather.transfer->communicator);
  const Task across = tasks_of(scenario, TransferKind::allreduce, 1).at(0);
  EXPECT_THAT(across.ranks, ElementsAre(1, 3, 5));
  EXPECT_EQ(across.transfer->size.count, 4'000'000U);
}

TEST(Training, EachOverlapHidesItsOwnTraffic) {
  // Four buckets take a second each to reduce, and as long to gather.
  const std::string job =
      "parallel: {dp: 2, zero: 1}, batch: {global: 2}, compute: {forward: 8s}, gradients: {size: 100GB, "
      "bucket: 25GB}, overlap: ";
  EXPECT_NEAR(uncontended(job + "{gradients: false}"), 24 + 4 + 4, 1e-9);
  EXPECT_NEAR(uncontended(job + "{}"), 24 + 1 + 4, 1e-9);
  EXPECT_NEAR(uncontended(job + "{parameters: true}"), 1 + 24 + 1, 1e-9);
  // A micro-batch has 6 s of computation, and eight exchanges of half a second.
  const std::string experts =
      "layers: 2, parallel: {dp: 2, ep: 2}, batch: {global: 80}, compute: {forward: 2s}, alltoall: 12.5GB, "
      "gradients: {size: 0}, overlap: ";
  EXPECT_NEAR(uncontended(experts + "{}"), 40 * (6 + 4), 1e-9);
  EXPECT_THAT(uncontended(experts + "{ep: true}"),
              ::testing::AllOf(::testing::Ge(40 * 6), ::testing::Le(40 * 7)));
}

TEST(Training, WholeExpertsSpreadOverTheTensorShardsToo) {
  const Scenario scenario = described(
      "model: {layers: 1, hidden: 256, seq: 10, experts: 8, top_k: 2}, parallel: {tp: 2, dp: 4, ep: 4, etp: "
      "1, sequence_parallel: true}, batch: {global: 4}");
  const Task exchange = tasks_of(scenario, TransferKind::alltoall, 4).at(0);
  EXPECT_THAT(exchange.ranks, ElementsAre(4, 5, 6, 7));
  EXPECT_EQ(exchange.transfer->size.count, 5U * 256 * 2 * 2);
  EXPECT_THAT(tasks_of(scenario, TransferKind::allreduce, 1).at(1).ranks, ElementsAre(1, 5));
}

TEST(Training, ParameterServersEachTakeAShare) {
  const std::string job =
      "parallel: {dp: 3, servers: 2}, batch: {global: 3}, compute: {forward: 1s, optimizer: 4s}, gradients: "
      "{size: 50GB}";
  EXPECT_EQ(described(job).jobs[0].graph.rank_count(), 5);
  EXPECT_EQ(tasks_of(described(job), TransferKind::send, 0).size(), 2U);
  EXPECT_EQ(tasks_of(described(job), TransferKind::send, 4).size(), 3U);
  EXPECT_NEAR(uncontended(job), 3 + 1 + 2 + 1, 1e-9);
}

TEST(Multigrid, TakesTheStepsOfItsSweeps) {
  // Sixteen layers a rank, at one second a step.
  const auto time = [](const std::string& settings) {
    return uncontended(
        "layers: 64, parallel: {pp: 4}, batch: {global: 1}, compute: {forward: 16s, backward: 0}, "
        "activation: 0, "
        "schedule: {kind: multigrid, coarsening: 4, forward_iterations: 1, " +
        settings + "}");
  };
  EXPECT_NEAR(time("levels: 1"), 64, 1e-6);
  // The residual sweep, the restriction, the serial coarse solve and the closing sweep.
  EXPECT_NEAR(time("levels: 2"), 16 + 4 + 16 + 16, 1e-6);
  EXPECT_NEAR(time("levels: 2, relaxation: FCF"), 16 + 16 + 4 + 16 + 16, 1e-6);
  EXPECT_NEAR(time("levels: 2, skip_first_descent: true"), 16 + 16, 1e-6);
  EXPECT_NEAR(time("levels: 3"), (16 + 4) + (4 + 1) + 4 + 3 + 16, 1e-6);
}

TEST(Training, EveryCombinationKeepsItsComputeAndItsTaskBound) {
  for (unsigned seed = 0; seed < 1000; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const auto pick = [&](int count) { return static_cast<int>(random() % count); };
    Training job{.pipeline = {static_cast<PipelineSchedule::Kind>(pick(6)), 1 + pick(4)},
                 .context_shards = 1 + pick(2),
                 .shards = 1 + pick(2),
                 .expert_shards = 1 + pick(2),
                 .zero = pick(4),
                 .sequence_parallel = pick(2) == 0,
                 .shards_share_a_host = pick(2) == 0,
                 .layers = 4 + pick(20),
                 .forward = Seconds{1},
                 .backward = Seconds{2.5},
                 .activation = {10},
                 .tensor_exchange = {10},
                 .expert_exchange = {10},
                 .gradients = {6000},
                 .bucket = {700U * pick(3)}};
    PipelineSchedule& pipeline = job.pipeline;
    const int group = job.expert_shards * job.context_shards;
    job.replicas = group * (1 + pick(3));
    job.whole_experts = job.shards > 1 && pick(2) == 0;
    job.expert_gradients = {job.expert_ranks() > 1 ? 9000U : 0};
    job.servers = job.zero == 0 && job.expert_ranks() == 1 && !pipeline.is_dual() ? pick(3) : 0;
    job.shard_group = job.zero > 0 ? group * pick(2) : 0;
    job.fsdp_communicators = 1 + pick(2);
    job.reshards = pick(2) == 0;
    job.accumulates = pick(2) == 0;
    job.recompute = static_cast<Recompute>(pick(3));
    job.embedding = {900U * pick(2)};
    job.ties_embeddings = pick(2) == 0;
    job.overlap = {pick(2) == 0, pick(2) == 0, pick(2) == 0, job.zero % 3 != 0 && pick(2) == 0};
    std::ranges::shuffle(job.order, random);
    pipeline.stages *= pipeline.copies();
    pipeline.micro_batches = job.stages() * (pipeline.is_dual() ? 2 + pick(2) : 1 + pick(4));
    pipeline.chunks = pipeline.kind == Kind::interleaved ? 1 + pick(3) : pipeline.is_dual() ? 2 : 1;
    pipeline.joins_passes =
        pipeline.kind != Kind::gpipe && pipeline.kind != Kind::zero_bubble && pick(2) == 0;
    job.layers = std::max(job.layers, pipeline.pieces());
    if (job.shards * group == 1 && job.zero < 3 && pipeline.chunks == 1 && !job.overlap.parameters &&
        pick(2) == 0)
      job.multigrid = {1 + pick(3), 2, pick(2) == 0, pick(2) == 0};

    const JobGraph graph = training_graph(job, "s.yaml");
    EXPECT_LE(graph.tasks().size(), task_bound(job));
    const Timeline timeline = testing::plain_timeline(graph);
    std::map<int, Seconds> busy_until;
    for (TaskIndex task = 0; task < graph.tasks().size(); ++task) {
      if (graph[task].transfer) continue;
      EXPECT_GE(timeline.start[task], busy_until[graph[task].ranks[0]])
          << graph[task].id << " overlaps another";
      busy_until[graph[task].ranks[0]] = timeline.finish(task);
    }
    std::set<std::string> ids;
    Seconds compute{0};
    const JobGraph whole = unfolded(graph);
    for (const Task& task : whole.tasks()) {
      EXPECT_TRUE(ids.insert(task.id).second) << task.id;
      compute += task.compute;
    }
    if (job.multigrid) continue;
    EXPECT_NEAR(compute.count(), 3.5 * job.pipeline.micro_batches * job.stages() * job.replicas * job.shards,
                1e-6);
  }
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
  EXPECT_THAT(refusal("parallel: {pp: 4}, batch: {global: 6}, schedule: interleaved"),
              HasSubstr("multiple of pp = 4"));
  EXPECT_THAT(refusal("parallel: {dp: 6, ep: 4}, batch: {global: 6}"), HasSubstr("'dp' must be a multiple"));
  EXPECT_THAT(
      refusal("layers: 8, parallel: {pp: 2}, batch: {global: 1}, schedule: {kind: multigrid, levels: 5}"),
      HasSubstr("too few"));
}

}  // namespace
}  // namespace echelon
