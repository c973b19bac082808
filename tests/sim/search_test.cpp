#include <gmock/gmock.h>

#include <numeric>

#include "scheduler/plan/plan_file.h"
#include "sim/compare/learned_order.h"
#include "sim/search/ceiling.h"
#include "sim/search/plan_search.h"
#include "tests/sim/simulated.h"

namespace echelon::sim {
namespace {

using testing::job_of;
using testing::Simulated;

double best_of_every_order(const Simulated& graph) {
  const JobModel& job = graph.model.jobs()[0];
  std::vector<TaskIndex> transfers;
  for (TaskIndex task = 0; task < job.steps.size(); ++task) {
    if (job.steps[task].is_transfer()) transfers.push_back(task);
  }
  const Trial trial = Trial::of(graph.model);
  Scheduling scheduling{.orders = {JobOrder::fair(job.timeline)}};
  double best = kInfinity;
  do {
    for (std::size_t place = 0; place < transfers.size(); ++place)
      scheduling.orders[0].services[transfers[place]].traffic_class = place;
    best = std::min(best, simulate(graph.model, scheduling, trial).end.count());
  } while (std::next_permutation(transfers.begin(), transfers.end()));
  return best;
}

TEST(Search, IsWithinTwoPercentOfExhaustiveSearch) {
  int beyond_plain_deadlines = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Simulated graph(job_of(testing::random_tasks(random, 5 + seed % 3)));
    const double best = best_of_every_order(graph);
    const double found = graph.run(search_plan(graph.model, {.classes = std::nullopt})).end.count();
    EXPECT_LE(found, 1.02 * best);
    EXPECT_GE(std::min(found, best), shortest_iteration(graph.model, graph.model.jobs()[0]).count() - 1e-9);
    beyond_plain_deadlines +=
        graph.run(deadline_rule(graph.model, std::nullopt)).end.count() > 1.02 * best ? 1 : 0;
  }
  EXPECT_GT(beyond_plain_deadlines, 0) << "these graphs need no search";
}

/// Three data-parallel jobs across one trunk, and one on its own.
std::string random_neighbours(std::mt19937& random) {
  std::string text =
      "topology: {generate: leaf-spine, hosts_per_leaf: 4, oversubscription: 4, nic: 1GB/s}\nhorizon: "
      "30s\njobs:\n";
  for (int job = 0; job < 4; ++job) {
    const auto forward = 50 + random() % 200;
    text += fmt::format(
        "  - {{name: j{}, placement: [h{}, h{}], parallel: {{dp: 2}}, batch: {{global: 2}}, "
        "compute: {{forward: {}ms}}, gradients: {{size: {}MB, bucket: 100MB}}}}\n",
        job, job < 3 ? job : 8, job < 3 ? job + 4 : 9, forward, 100 + random() % 400);
  }
  return text;
}

TEST(Search, NeverLosesToFairSharingOrBreaksTheFloor) {
  double gains = 1;
  for (unsigned seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    const Simulated jobs(random_neighbours(random));
    const SearchOptions options{seed % 3 == 0 ? std::nullopt : std::optional<int>(2 * (seed % 3) - 1),
                                seed % 2 == 0 ? 0.9 : 0.99, 0.04};
    const Outcome fair = jobs.run();
    const Scheduling scheduling = search_plan(jobs.model, options);
    const Outcome planned = jobs.run(scheduling);
    EXPECT_GE(gain_of(planned, fair), 1 - 1e-6);
    EXPECT_GE(slowest_job(planned, fair), options.floor - 1e-6);
    EXPECT_LE(planned.compute_load,
              1.02 * ceiling_of(jobs.model, Trial::of(jobs.model), fair, options.floor));
    EXPECT_FALSE(scheduling.orders[3].slots);
    gains *= gain_of(planned, fair);
  }
  EXPECT_GT(gains, std::pow(1.03, 12));
}

TEST(Search, ThePlanFileHoldsWhatWasSimulated) {
  const Scenario scenario = load_scenario(ECHELON_SOURCE_FOLDER "/bench/scenarios/testbed-two-jobs.yaml");
  const Model model(scenario);
  const SearchOptions options{.classes = 1, .effort = 0.1};
  const Scheduling scheduling = search_plan(model, options);
  const std::string text = serialize_plan(plan_of(model, scheduling));
  EXPECT_EQ(serialize_plan(plan_of(model, search_plan(model, options))), text);

  const Plan plan = parse_plan(text, "p");
  Scheduling read_back{.classes = plan.traffic_classes};
  for (std::size_t job = 0; job < plan.jobs.size(); ++job) {
    JobOrder& order = read_back.orders.emplace_back(JobOrder::fair(model.jobs()[job].timeline));
    order.slots = {plan.jobs[job].period, plan.jobs[job].phase};
    const std::vector<Task>& tasks = scenario.jobs[job].graph.tasks();
    for (const PlannedTransfer& transfer : plan.jobs[job].transfers) {
      const auto task =
          std::find_if(tasks.begin(), tasks.end(), [&](const Task& t) { return t.id == transfer.id; }) -
          tasks.begin();
      order.services[task] = {plan.jobs[job].deadline(transfer), 1,
                              static_cast<std::uint16_t>(transfer.traffic_class), transfer.opens_slot};
      EXPECT_NEAR(order.services[task].deadline.count(),
                  scheduling.orders[job].services[task].deadline.count(), 1e-8);
    }
  }
  const Trial trial = Trial::of(model);
  const Outcome outcome = simulate(model, read_back, trial);
  EXPECT_NEAR(outcome.compute_load, simulate(model, scheduling, trial).compute_load, 1e-9);
  EXPECT_GT(gain_of(outcome, simulate(model, {}, trial)), 1.15);
  EXPECT_FALSE(search_plan(model, {.classes = 1, .effort = 0.1, .phases = false}).orders[0].slots);
}

TEST(LearnedOrder, IsLeftOutAndSaidToBeForAJobPastTheLimitOfWork) {
  const Scenario scenario = load_scenario(ECHELON_SOURCE_FOLDER "/examples/testbed-pipeline.yaml");
  const Model model(scenario);
  const Scheduling learned = learned_order(model, 1);
  EXPECT_FALSE(learned.orders_nothing());
  EXPECT_FALSE(learned.lacks_a_learned_order);
  const Scheduling limited = learned_order(model, 1, 1);
  EXPECT_TRUE(limited.orders_nothing());
  EXPECT_TRUE(limited.lacks_a_learned_order);
}

TEST(Search, DoesNotSeeTheScenariosJitter) {
  std::mt19937 random(1);
  const std::string text = random_neighbours(random);
  const auto plan = [](const std::string& scenario) {
    const Simulated jobs(scenario);
    return serialize_plan(plan_of(jobs.model, search_plan(jobs.model, {.effort = 0.02})));
  };
  EXPECT_EQ(plan(text + "hardware: {jitter: 7%, seed: 99}"), plan(text));
}

}  // namespace
}  // namespace echelon::sim
