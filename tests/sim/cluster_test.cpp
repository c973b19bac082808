#include <gmock/gmock.h>

#include "base/input_error.h"
#include "cluster/coordinator_clock.h"
#include "cluster/plan_parts.h"
#include "cluster/planning/plan_review.h"
#include "cluster/planning/reported_job.h"
#include "scheduler/plan/plan_file.h"
#include "tests/sim/simulated.h"
#include "tests/support/environment.h"
#include "workload/timeline/planner.h"
#include "workload/trace/recording_marks.h"

namespace echelon::testing {
namespace {

using namespace cluster;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

/// Four racks of two hosts. A job that spans two racks takes its uplinks for half of its time.
const std::string kRacks =
    "topology: {generate: leaf-spine, hosts: 8, hosts_per_leaf: 2, nic: 8Gbps, "
    "oversubscription: 2, spines: 1}\n";

std::string job_on(const std::string& name, int one, int other) {
  return fmt::format(
      "{{name: {}, placement: [h{}, h{}], tasks: [{{id: c, compute: 1.1s, rank: 0}}, {{id: d, compute: "
      "1.1s, rank: 1}}, {{id: r, allreduce: 1GB, ranks: [0, 1], after: [c, d]}}]}}",
      name, one, other);
}

const std::string kFourJobs = kRacks + "horizon: 100s\njobs: [" + job_on("a", 0, 2) + ", " +
                              job_on("b", 1, 3) + ", " + job_on("c", 4, 6) + ", " + job_on("d", 5, 7) + "]";

/// Plans the scenario's jobs as they arrive.
struct Coordinated : Simulated {
  Coordinated(const std::string& text, const sim::SearchOptions& options)
      : Simulated(text), planner(scenario.topology, options) {
    for (const Job& job : scenario.jobs) {
      planner.put(job, {});
      settle();
    }
  }

  /// Returns the jobs that were replanned.
  std::set<std::string> settle() {
    std::set<std::string> replanned;
    while (planner.has_work()) replanned.merge(planner.replan().jobs);
    return replanned;
  }

  bool has_slots(const std::string& job) const { return planner.plan_of(job).period > Seconds{0}; }

  /// As the plans come out of etcd.
  sim::Outcome planned() const {
    sim::Scheduling scheduling{.classes = planner.classes()};
    for (const sim::JobModel& job : model.jobs()) {
      const Plan plan = unpack_plan(pack({planner.classes(), {planner.plan_of(job.job->name)}}));
      apply_plan(plan.jobs[0], job.graph(),
                 scheduling.orders.emplace_back(JobOrder::fair(job.timeline, planner.classes() - 1)));
    }
    return run(scheduling);
  }

  ClusterPlanner planner;
};

TEST(ClusterPlanner, JobsOnATrunkAreInterleavedByClassesOrByTimeSlots) {
  for (const int classes : {1, 2}) {
    const Coordinated cluster(kFourJobs, {.classes = classes, .effort = 0.05, .phases = classes == 1});
    EXPECT_GT(sim::slowest_job(cluster.planned(), cluster.run()), 1.25) << classes;
    EXPECT_EQ(cluster.has_slots("a"), classes == 1);
  }
}

TEST(ClusterPlanner, WithNoClassesAndNoTimeSlotsJobsAreLeftToThemselves) {
  const Coordinated cluster(kFourJobs, {.classes = 1, .effort = 0.05, .phases = false});
  EXPECT_THAT(cluster.planner.plan_of("a").transfers, IsEmpty());
}

TEST(ClusterPlanner, AChangeReplansOnlyThoseThatShareLinksAndALoneJobHasNoSlots) {
  Coordinated cluster(kFourJobs, {.classes = 1, .effort = 0.05});
  const JobPlan before = cluster.planner.plan_of("d");
  cluster.planner.put(cluster.scenario.jobs[3], {});
  EXPECT_THAT(cluster.settle(), UnorderedElementsAre("c", "d"));
  EXPECT_EQ(serialize_plan({1, {cluster.planner.plan_of("d")}}), serialize_plan({1, {before}}));
  cluster.planner.remove("b");
  EXPECT_THAT(cluster.settle(), ElementsAre("a"));
  EXPECT_FALSE(cluster.has_slots("a"));
  EXPECT_TRUE(cluster.has_slots("c"));
}

TEST(ClusterPlanner, AWithdrawnPlanComesBackWithANewNeighbourAndNotWithANewReport) {
  Coordinated cluster(kFourJobs, {.classes = 1, .effort = 0.05});
  for (const char* job : {"a", "b"}) cluster.planner.withdraw(job);
  cluster.planner.put(cluster.scenario.jobs[1], {});
  cluster.settle();
  EXPECT_FALSE(cluster.has_slots("a"));
  cluster.planner.remove("b");
  cluster.planner.put(cluster.scenario.jobs[1], {});
  cluster.settle();
  EXPECT_TRUE(cluster.has_slots("a"));
}

TEST(ClusterPlanner, AJobWithNoClassesStaysInTheLastAndOneWithAPlanFileGetsNoOther) {
  const Simulated four(kFourJobs);
  ClusterPlanner planner(four.scenario.topology, {.classes = 3, .effort = 0.05, .phases = false});
  planner.put(four.scenario.jobs[0], {});
  planner.put(four.scenario.jobs[1], {.has_classes = false});
  planner.put(four.scenario.jobs[2], {});
  planner.put(four.scenario.jobs[3], {.takes_plans = false});
  while (planner.has_work()) planner.replan();
  EXPECT_LT(planner.plan_of("a").transfers.at(0).traffic_class, 2);
  EXPECT_EQ(planner.plan_of("b").transfers.at(0).traffic_class, 2);
  EXPECT_LT(planner.plan_of("c").transfers.at(0).traffic_class, 2);
  EXPECT_THAT(planner.plan_of("d").transfers, IsEmpty());
}

TEST(ClusterPlanner, ASuccessorKeepsWhatItInheritsUnlessTheNeighbourIsGoneAndServesNewJobsFirst) {
  const Coordinated earlier(kFourJobs, {.classes = 1, .effort = 0.05});
  // With no effort, no search could find the slots again.
  ClusterPlanner planner(earlier.scenario.topology, {.classes = 1, .effort = 0});
  const auto inherit = [&](int index) {
    const Job& job = earlier.scenario.jobs[index];
    planner.put(job, {}, split_plan(earlier.planner.plan_of(job.name), {0, 1}));
  };
  inherit(0);
  inherit(1);
  inherit(2);
  while (planner.has_work()) planner.replan();
  EXPECT_EQ(planner.plan_of("a").period, earlier.planner.plan_of("a").period);
  EXPECT_EQ(planner.plan_of("b").phase, earlier.planner.plan_of("b").phase);
  EXPECT_EQ(planner.plan_of("c").period, Seconds{0});

  planner.put(earlier.scenario.jobs[3], {});
  inherit(0);
  EXPECT_EQ(planner.replan().around, "d");
}

/// Its buckets are ready one after another, and the last is smaller unless told otherwise.
std::string bucketed_job(const std::string& name, int one, int other, double compute, double last = 0.2) {
  std::string tasks = fmt::format("{{id: b0, compute: {}s, rank: 0}}", compute);
  for (int bucket = 1; bucket <= 4; ++bucket) {
    tasks += fmt::format(", {{id: b{}, allreduce: {}GB, ranks: [0, 1], comm: dp, after: b{}}}", bucket,
                         bucket < 4 ? 0.25 : last, bucket - 1);
  }
  return fmt::format("{{name: {}, placement: [h{}, h{}], tasks: [{}]}}", name, one, other, tasks);
}

TEST(ClusterPlanner, ClassesForEachBucketLetBothJobsGain) {
  const Coordinated cluster(kRacks + "horizon: 200s\njobs: [" + bucketed_job("a", 0, 2, 0.5) + ", " +
                                bucketed_job("b", 1, 3, 0.7) + "]",
                            {.classes = 4, .floor = 1.02, .effort = 0.05, .phases = false});
  EXPECT_GT(sim::slowest_job(cluster.planned(), cluster.run()), 1.02);
}

TEST(ClusterPlanner, AnArrivalAlsoReplansItsNeighboursNeighbours) {
  const Simulated chain(kRacks + "jobs: [" + job_on("a", 0, 2) + ", " + job_on("b", 3, 4) + ", " +
                        job_on("c", 5, 6) + "]");
  Coordinated cluster(kRacks + "jobs: [" + job_on("a", 0, 2) + ", " + job_on("b", 3, 4) + "]",
                      {.classes = 2, .effort = 0.02});
  cluster.planner.put(chain.scenario.jobs[2], {});
  ASSERT_THAT(cluster.planner.neighbours_of("c"), ElementsAre("b"));
  EXPECT_EQ(cluster.planner.replan().jobs.size(), 3U);
}

TEST(ClusterPlanner, AnArrivalPutsOffOnlyWorkForPlannedJobsAndNotForEver) {
  Coordinated cluster(kFourJobs, {.classes = 2, .effort = 0.02});
  const auto always = [] { return true; };
  cluster.planner.put(cluster.scenario.jobs[3], {});
  int interruptions = 0;
  while (interruptions < 100 && cluster.planner.replan(always).was_interrupted) ++interruptions;
  EXPECT_EQ(interruptions, 8);
  EXPECT_FALSE(cluster.planner.has_work());
  cluster.planner.remove("a");
  cluster.planner.put(cluster.scenario.jobs[0], {});
  EXPECT_FALSE(cluster.planner.replan(always).was_interrupted);
}

using Stage = PlanReview::Stage;

/// Two jobs that the simulator expects to take a second an iteration with no plan, and to gain 20%.
struct Reviewed {
  Stage after(double seconds, double large, double small) {
    review.hear("large", {1, PlanReview::kLeastIterations, Seconds{large}});
    review.hear("small", {1, PlanReview::kLeastIterations, Seconds{small}});
    review.advance(Seconds{now += seconds});
    return review.stage();
  }

  PlanReview review{{{"large", 64, Seconds{1}, 1.2}, {"small", 2, Seconds{1}, 1.2}}, 0.9, {}};
  double now = 0;
};

TEST(PlanReview, APlanThatLooksGoodIsComparedLaterAndKeptOnlyIfItWins) {
  for (const auto& [without, verdict] : {std::pair{0.9, Stage::kept}, {0.75, Stage::withdrawn}}) {
    Reviewed plan;
    EXPECT_EQ(plan.after(20, 0.8, 0.8), Stage::trying);
    EXPECT_EQ(plan.after(300, 0.8, 0.8), Stage::control);
    EXPECT_EQ(plan.after(20, without, without), verdict);
    EXPECT_NEAR(plan.review.measured_gain().value(), without / 0.8, 1e-9);
  }
}

TEST(PlanReview, OneThatLooksBadIsComparedAtOnceSinceTheSimulatorMayBeWhatIsWrong) {
  Reviewed plan;
  EXPECT_EQ(plan.after(20, 1.5, 1.5), Stage::control);
  EXPECT_EQ(plan.after(20, 2, 2), Stage::kept);
}

TEST(PlanReview, OneThatWasKeptIsComparedAgainWhenItStopsPaying) {
  Reviewed plan;
  plan.after(20, 1.5, 1.5);
  plan.after(20, 2, 2);
  EXPECT_EQ(plan.after(1000, 1.6, 1.6), Stage::kept);
  EXPECT_EQ(plan.after(20, 2.1, 2.1), Stage::control);
  EXPECT_EQ(plan.after(20, 2.102, 2.102), Stage::withdrawn);
}

TEST(PlanReview, AGainDoesNotExcuseAJobFarBelowItsFloor) {
  Reviewed plan;
  EXPECT_EQ(plan.after(20, 0.8, 1.3), Stage::control);
  EXPECT_EQ(plan.after(20, 1, 1), Stage::withdrawn);
  EXPECT_GT(plan.review.measured_gain(), 1.2);
}

TEST(PlanReview, APlanThatAJobNeverFollowsIsWithdrawn) {
  PlanReview review = Reviewed().review;
  review.hear("large", {1, 100, Seconds{0.8}});
  review.hear("small", {1, PlanReview::kLeastIterations - 1, Seconds{0.8}});
  EXPECT_FALSE(review.advance(Seconds{100}));
  EXPECT_TRUE(review.advance(Seconds{200}));
  EXPECT_EQ(review.stage(), Stage::withdrawn);
  EXPECT_EQ(review.measured_gain(), std::nullopt);
}

TEST(PlanParts, ARankFindsInItsHostsPartWhatItFindsInTheWhole) {
  const Simulated job(
      "jobs: [{name: j, parallel: {tp: 2, pp: 2, dp: 2}, batch: {global: 4}, compute: {forward: 1s}, "
      "activation: 1MB, gradients: {size: 5MB, bucket: 2MB}}]");
  const JobPlan whole = sim::plan_of(job.model, sim::deadline_rule(job.model, 4)).jobs[0];
  const std::vector<JobPlan> parts = split_plan(whole, {0, 0, 1, 1, 2, 2, 3, 3});
  const auto transfers_of = [](int rank, const JobPlan& plan) {
    std::vector<std::tuple<std::string, std::string, Seconds, int>> own;
    for (const PlannedTransfer& transfer : plan.transfers) {
      const PlannedCommunicator& communicator = plan.communicators.at(transfer.communicator);
      if (transfer.kind == TransferKind::send ? transfer.from == rank
                                              : std::ranges::count(communicator.ranks, rank) > 0)
        own.emplace_back(transfer.id, communicator.name, plan.deadline(transfer), transfer.traffic_class);
    }
    return own;
  };
  for (int rank = 0; rank < 8; ++rank) {
    const JobPlan part = unpack_plan(pack({4, {parts.at(rank / 2)}})).jobs[0];
    EXPECT_LT(part.transfers.size(), whole.transfers.size());
    EXPECT_THAT(transfers_of(rank, part),
                ::testing::AllOf(::testing::Not(IsEmpty()), transfers_of(rank, whole)));
  }
}

TEST(PlanParts, NoChangeOfABitGivesAnotherPlan) {
  const Plan plan = load_plan(ECHELON_SOURCE_FOLDER "/tests/formats/plan-v2.jsonl");
  const std::string packed = pack(plan);
  for (std::size_t bit = 0; bit < 8 * packed.size(); ++bit) {
    std::string spoiled = packed;
    spoiled[bit / 8] = static_cast<char>(spoiled[bit / 8] ^ 1 << bit % 8);
    try {
      EXPECT_EQ(serialize_plan(unpack_plan(spoiled)), serialize_plan(plan)) << bit;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("corrupt")) << bit;
    }
  }
}

TEST(Steering, SpreadsConnectionsThatEcmpLetsCollide) {
  std::string sends = "{id: c, compute: 0, rank: 0}";
  for (int host = 0; host < 4; ++host)
    sends += fmt::format(", {{id: s{0}, send: 1GB, ranks: [{0}, {1}]}}", host, host + 4);
  const Simulated job(job_of(sends, "topology: {generate: leaf-spine, hosts_per_leaf: 4, nic: 8Gbps}"));
  const sim::Model steered(job.scenario, {0});
  EXPECT_GE(job.end(), 2);
  EXPECT_NEAR(sim::simulate(steered, {}, sim::Trial::of(steered)).end.count(), 1, 1e-6);
}

TEST(ReportedJob, ADeclaredOneNeedsAllItsRanksOnceAndReadsNoFile) {
  const Simulated racks(kFourJobs);
  const auto job_with = [&](const std::string& description, const std::vector<int>& ranks) {
    JobReports reports;
    for (const int rank : ranks)
      reports[fmt::format("h{}.site", 7 - reports.size())].push_back(
          {.recording = {{.rank = rank, .job = "b"}}, .description = description});
    return job_from("0/b", reports, racks.scenario.topology);
  };
  EXPECT_THAT(job_with("topology: /no/such/file\njobs: [" + job_on("z", 0, 1) + "]", {0, 1}).placement,
              ElementsAre(7, 6));
  EXPECT_THAT(error_of([&] { job_with(kFourJobs, {0}); }), HasSubstr("the job has 2 ranks, and 1 running"));
  EXPECT_THAT(error_of([&] { job_with(kFourJobs, {0, 2}); }), HasSubstr("rank 1 has not reported"));
  EXPECT_THAT(error_of([&] { job_with(kFourJobs, {0, 0}); }), HasSubstr("two processes are rank 0"));
  EXPECT_THAT(error_of([&] { job_with("jobs: [{name: b, trace: /etc}]", {0}); }),
              HasSubstr("a trace cannot be declared"));
}

TEST(ReportedJob, ItsGpusAreNeverGuessed) {
  const Topology topology = load_topology(ECHELON_SOURCE_FOLDER "/topologies/dgx-a100.yaml", {});
  const auto job_on_gpus = [&](std::optional<int> first, std::optional<int> second) {
    const std::string description = "jobs: [" + job_on("b", 0, 1) + "]";
    const std::vector<Report> own = {
        {.recording = {{.rank = 0, .job = "b"}}, .gpu = first, .description = description},
        {.recording = {{.rank = 1, .job = "b"}}, .gpu = second}};
    return job_from("0/b", {{"h0", own}}, topology);
  };
  EXPECT_THAT(job_on_gpus(7, 6).placement, ElementsAre(7, 6));
  EXPECT_THAT(error_of([&] { job_on_gpus(7, {}); }), HasSubstr("the GPU of rank 1 is not known"));
  EXPECT_THAT(error_of([&] { job_on_gpus(8, 6); }), HasSubstr("rank 0 is on GPU 8 of 'h0'"));
}

TEST(Recordings, BucketsThatAreAllAlikeAreGroupedByTheirPauses) {
  const auto marks_with = [](const std::vector<double>& pauses) {
    std::vector<Recording> recordings(1);
    for (std::size_t call = 0; call < 24; ++call) {
      const double ready =
          (call > 0 ? recordings[0].calls.back().timing.end : 0) + pauses[call % pauses.size()];
      recordings[0].calls.push_back({1, Operation::allreduce, {1000}, -1, {ready, ready + 1}});
    }
    mark_iterations_by_their_pauses(recordings);
    std::string marks;
    for (std::size_t call = 0; call < 8; ++call) marks += recordings[0].calls[call].is_marked ? '|' : '.';
    return marks;
  };
  EXPECT_EQ(marks_with({3, 0, 0.1}), "|..|..|.");
  EXPECT_EQ(marks_with({0, 0, 5, 1, 0}), "..|....|");
  EXPECT_EQ(marks_with({1, 1.1, 0.9}), "........");
}

TEST(CoordinatorClock, GoesByTheEarliestHeartbeatAndIsNotFooledByOldOnes) {
  CoordinatorClock clock;
  clock.hear(CoordinatorClock::heartbeat("x", Seconds{1000}), Seconds{11});
  EXPECT_FALSE(clock.scatter());
  clock.hear(CoordinatorClock::heartbeat("x", Seconds{1002}), Seconds{12.001});
  clock.hear(CoordinatorClock::heartbeat("x", Seconds{1004}), Seconds{14.004});
  clock.hear("noise", Seconds{15});
  clock.hear(CoordinatorClock::heartbeat("x", Seconds{1006}), Seconds{60});
  EXPECT_NEAR(clock.offset()->count(), 989.999, 1e-6);
  EXPECT_NEAR(clock.scatter()->count(), 0.003, 1e-6);
  EXPECT_NEAR(clock.plans_expire_at().count(), 31.001, 1e-6);
  clock.hear(CoordinatorClock::heartbeat("y", Seconds{5}), Seconds{61});
  EXPECT_EQ(clock.offset(), Seconds{-56});
}

}  // namespace
}  // namespace echelon::testing
