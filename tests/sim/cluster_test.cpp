#include <gmock/gmock.h>

#include "base/input_file.h"
#include "cluster/coordinator_clock.h"
#include "cluster/planning/cluster_planner.h"
#include "cluster/planning/reported_job.h"
#include "tests/sim/simulated.h"
#include "tests/support/environment.h"
#include "workload/trace/recording_marks.h"

namespace echelon::testing {
namespace {

using namespace cluster;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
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

/// Plans the scenario's jobs as they arrive, and keeps what it was told.
struct Coordinated : Simulated {
  Coordinated(const std::string& text, const sim::SearchOptions& options)
      : Simulated(text), classes(options.classes.value()), planner(scenario.topology, options) {
    for (const Job& job : scenario.jobs) {
      planner.put(job, true);
      settle();
    }
  }

  /// Returns the jobs that were replanned.
  std::set<std::string> settle() {
    std::set<std::string> replanned;
    while (planner.has_work()) {
      for (const Directive& directive : planner.replan().directives) {
        directives[directive.job] = parse_directive(serialize(directive));
        replanned.insert(directive.job);
      }
    }
    return replanned;
  }

  sim::Outcome directed() const {
    sim::Scheduling scheduling{.classes = classes};
    for (int job = 0; job < std::ssize(scenario.jobs); ++job)
      scheduling.orders.push_back(
          DirectedJob(model, job).order_under(directives.at(scenario.jobs[job].name)));
    return run(scheduling);
  }

  int classes;
  ClusterPlanner planner;
  std::map<std::string, Directive> directives;
};

TEST(ClusterPlanner, JobsOnATrunkAreInterleavedByClassesOrByTurns) {
  for (const int classes : {1, 2}) {
    const Coordinated cluster(kFourJobs, {.classes = classes, .effort = 0.05, .phases = classes == 1});
    EXPECT_GT(sim::slowest_job(cluster.directed(), cluster.run()), 1.25) << classes;
    EXPECT_EQ(cluster.directives.at("a").takes_turns(), classes == 1);
  }
}

TEST(ClusterPlanner, WithNoClassesAndNoTurnsNoJobFallsBelowItsFloor) {
  const Coordinated cluster(kFourJobs, {.classes = 1, .effort = 0.05, .phases = false});
  EXPECT_GE(sim::slowest_job(cluster.directed(), cluster.run()), 0.9);
  EXPECT_FALSE(cluster.directives.at("a").takes_turns());
}

TEST(ClusterPlanner, AChangeReplansOnlyThoseThatShareLinksAndEndsTheirTurns) {
  Coordinated cluster(kFourJobs, {.classes = 1, .effort = 0.05});
  cluster.planner.put(cluster.scenario.jobs[3], true);
  EXPECT_THAT(cluster.settle(), UnorderedElementsAre("c", "d"));
  cluster.planner.remove("b");
  EXPECT_THAT(cluster.settle(), ElementsAre("a"));
  EXPECT_FALSE(cluster.directives.at("a").takes_turns());
  EXPECT_TRUE(cluster.directives.at("c").takes_turns());
}

TEST(ClusterPlanner, AStandingPlanIsKeptAndAJobWithNoClassesStaysInTheLast) {
  const Simulated four(kFourJobs);
  ClusterPlanner planner(four.scenario.topology, {.classes = 3, .effort = 0.05});
  planner.put(four.scenario.jobs[0], true, Directive{"a", 3});
  EXPECT_FALSE(planner.has_work());
  planner.put(four.scenario.jobs[1], false);
  const Directive unmarked = planner.replan().directives.at(1);
  EXPECT_EQ(unmarked.job, "b");
  EXPECT_THAT(unmarked.classes, ::testing::Each(2));
}

TEST(ClusterPlanner, TurnsLeftByAnEarlierCoordinatorEndIfTheNeighbourIsGoneButNewJobsComeFirst) {
  const Simulated four(kFourJobs);
  ClusterPlanner planner(four.scenario.topology, {.classes = 1, .effort = 0.05});
  planner.put(four.scenario.jobs[2], true);
  planner.put(four.scenario.jobs[0], true, Directive{.job = "a", .cycle = {Seconds{3}}});
  EXPECT_EQ(planner.replan().around, "c");
  EXPECT_FALSE(planner.replan().directives.at(0).takes_turns());
  EXPECT_FALSE(planner.has_work());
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

TEST(ClusterPlanner, HasteLetsJobsGainWhereAFixedOrderWouldStarveOne) {
  const Coordinated cluster(kRacks + "horizon: 200s\njobs: [" + bucketed_job("a", 0, 2, 0.5) + ", " +
                                bucketed_job("b", 1, 3, 0.7) + "]",
                            {.classes = 4, .floor = 1.02, .effort = 0.05, .phases = false});
  EXPECT_GT(sim::slowest_job(cluster.directed(), cluster.run()), 1.02);
  EXPECT_TRUE(cluster.directives.at("a").hastens() || cluster.directives.at("b").hastens());
}

TEST(ClusterPlanner, AnArrivalAlsoReplansItsNeighboursNeighbours) {
  const Simulated chain(kRacks + "jobs: [" + job_on("a", 0, 2) + ", " + job_on("b", 3, 4) + ", " +
                        job_on("c", 5, 6) + "]");
  Coordinated cluster(kRacks + "jobs: [" + job_on("a", 0, 2) + ", " + job_on("b", 3, 4) + "]",
                      {.classes = 2, .effort = 0.02});
  cluster.planner.put(chain.scenario.jobs[2], true);
  ASSERT_THAT(cluster.planner.neighbours_of("c"), ElementsAre("b"));
  EXPECT_EQ(cluster.planner.replan().directives.size(), 3U);
}

TEST(ClusterPlanner, AnArrivalPutsOffOnlyWorkForPlannedJobsAndNotForEver) {
  Coordinated cluster(kFourJobs, {.classes = 2, .effort = 0.02});
  const auto always = [] { return true; };
  cluster.planner.put(cluster.scenario.jobs[3], true);
  int interruptions = 0;
  while (interruptions < 100 && cluster.planner.replan(always).was_interrupted) ++interruptions;
  EXPECT_EQ(interruptions, 8);
  EXPECT_FALSE(cluster.planner.has_work());
  cluster.planner.remove("a");
  cluster.planner.put(cluster.scenario.jobs[0], true);
  EXPECT_FALSE(cluster.planner.replan(always).was_interrupted);
}

TEST(DirectedJob, HasteNeedsAnIterationThatDoesNotRepeatItself) {
  const auto classes_with = [](double last) {
    const Simulated job(kRacks + "jobs: [" + bucketed_job("a", 0, 2, 1, last) + "]");
    const JobOrder order = DirectedJob(job.model, 0).order_under({"a", 4, {0, 3, 3, 3}, {0, 1, 1, 3}});
    std::string classes;
    for (const Service& service : order.services) classes += std::to_string(service.traffic_class);
    return classes.substr(1);
  };
  EXPECT_EQ(classes_with(0.2), "3220");
  EXPECT_EQ(classes_with(0.25), "3333");
}

TEST(DirectedJob, APaceStretchesAllButBlockingTraffic) {
  const Simulated job(
      job_of("{id: r, allreduce: 1GB, ranks: [0, 1]}, {id: s, send: 1GB, ranks: [0, 1], after: r}"));
  const sim::Scheduling paced{.classes = 1,
                              .orders = {DirectedJob(job.model, 0).order_under({.weight = 0.5})}};
  EXPECT_NEAR(job.run(paced).end.count(), 3, 1e-6);
}

TEST(DirectedJob, TurnsNeedOneSilenceThatStandsOut) {
  const auto silence_with = [](const char* second_pause) {
    const Simulated job(job_of(fmt::format(
        "{{id: c, compute: 4s, rank: 0}}, {{id: x, allreduce: 1GB, ranks: [0, 1], after: c}}, "
        "{{id: d, compute: {}, rank: 0, after: x}}, {{id: y, allreduce: 1GB, ranks: [0, 1], after: d}}",
        second_pause)));
    return DirectedJob(job.model, 0).silence();
  };
  EXPECT_EQ(silence_with("1s"), Seconds{2.5});
  EXPECT_EQ(silence_with("3.5s"), std::nullopt);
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

TEST(Directive, TheStoredSampleOpensAndNoChangeOfABitGoesUnnoticed) {
  const std::string text = read_input_file(ECHELON_SOURCE_FOLDER "/tests/formats/directive-v1.txt", {4096});
  EXPECT_EQ(describe(parse_directive(text)),
            "classes 0, 1 and 2 of 3 for blocking, gather and bulk traffic; "
            "paced at 100 Gbit/s; taking turns every 750 ms");
  for (std::size_t bit = 0; bit < 8 * (text.size() - 1); ++bit) {
    std::string spoiled = text;
    spoiled[bit / 8] = static_cast<char>(spoiled[bit / 8] ^ 1 << bit % 8);
    EXPECT_THAT(error_of([&] { parse_directive(spoiled); }), HasSubstr("corrupt")) << bit;
  }
  EXPECT_THAT(error_of([] {
                parse_directive(serialize(Directive{"j", 2, {0, 0, 0, 2}}));
              }),
              HasSubstr("bulk_class"));
  EXPECT_THAT(error_of([] {
                parse_directive(serialize(Directive{"j", 2, {0, 0, 0, 1}, {0, 0, 0, 2}}));
              }),
              HasSubstr("haste_in_quarter_4"));
}

}  // namespace
}  // namespace echelon::testing
