// The files that a process and its host's agent write for each other.

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "scheduler/messages/report.h"
#include "scheduler/plan/plan_file.h"
#include "tests/plugin/neighbours.h"
#include "tests/support/plans.h"

namespace echelon::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

/// Plays the agent.
class WithAnAgent : public Neighbours {
 protected:
  void start_job(Variables more = {}) {
    more.insert(
        {{"ECHELON_POLICY", ""}, {"RANK", "3"}, {"ECHELON_DSCP", "46,26,0"}, {"ECHELON_LOG_SENDS", "1"}});
    start(sharing(more));
    const Announced first(*first_, Operation::allreduce);
    await([&] { return !shared_files(".report").empty(); });
  }

  /// Its rank 3 has these tasks with rank 0.
  static Plan plan_with(const std::string& tasks) {
    Plan plan = make_plan(parse_scenario("jobs: [{name: j, tasks: [" + tasks + "]}]", "s.yaml"), 3);
    static std::uint64_t last_id = 0;
    plan.id = ++last_id;
    return plan;
  }

  std::filesystem::path plan_file() {
    return shared_files(".report").at(0).replace_extension(Report::kPlanExtension);
  }

  /// And keeps the file as old as `age`.
  void hand_down(const std::string& content, const std::string& reaction, Seconds age = {}) {
    const std::size_t before = log_.lines_with(reaction).size();
    const std::filesystem::path file = plan_file();
    const auto renew = [file, age] {
      std::error_code gone;
      std::filesystem::last_write_time(
          file, std::filesystem::file_time_type::clock::now() - to_nanoseconds(age), gone);
    };
    agent_ = {};
    write_output_file(file, content);
    agent_ = std::jthread([renew](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(20))) renew();
    });
    await([&] { return log_.lines_with(reaction).size() > before; });
  }

  std::string tag_of_a_reduction() {
    one_->complete(100, {*first_, Operation::allreduce, 8'000'000});
    return log_.lines_with("send bytes=100 ").back();
  }

  std::jthread agent_;
};

TEST_F(WithAnAgent, TheLauncherNamesTheJob) {
  const std::vector<std::pair<Variables, std::string>> cases = {
      {{{"ECHELON_JOB", "my job/1"}, {"SLURM_JOB_ID", "7"}}, "my%20job%2F1"},
      {{{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "2"}}, "slurm-7.2"},
      {{{"TORCHELASTIC_RUN_ID", "none"}, {"MASTER_ADDR", "10.0.0.1"}, {"MASTER_PORT", "29500"}},
       "torchrun-10.0.0.1:29500"}};
  for (auto [variables, job] : cases) {
    variables["RANK"] = "3";
    const Host host(sharing(variables));
    const auto communicator = host.communicator();
    const Announced first(*communicator, Operation::allreduce);
    await([&] { return !shared_files(".report").empty(); });
    const Report report = parse_reports(read_input_file(shared_files(".report").at(0), {1 << 20}), "").at(0);
    EXPECT_EQ(report.recording.process.job, job);
    EXPECT_EQ(report.recording.process.rank, 3);
  }
  EXPECT_THAT(shared_files(".report"), SizeIs(0));
}

const std::string kBucket = "allreduce: 8MB, ranks: [3, 0], comm: dp";

TEST_F(WithAnAgent, ItsPlanHoldsUntilItIsDamagedStaleAControlOrGone) {
  start_job();
  Plan plan = plan_with("{id: r, " + kBucket + "}");
  plan.jobs[0].transfers[0].traffic_class = 1;
  Plan strangers = plan, control = plan;
  strangers.jobs[0].name = "k";
  control.is_control = true;
  const std::string text = serialize_plan(plan);
  for (const auto& [content, reason, age] :
       {std::tuple{text.substr(0, text.size() - 20), "damaged or cut short", 0},
        {text, "it is stale", 9},
        {serialize_plan(strangers), "it is another job's", 0},
        {serialize_plan(control), "to compare the plan with", 0}}) {
    hand_down(text, "following the cluster's plan");
    EXPECT_THAT(tag_of_a_reduction(), HasSubstr("class=1 source=plan"));
    hand_down(content, reason, Seconds{age});
    EXPECT_THAT(tag_of_a_reduction(), HasSubstr("class=2 source=off"));
  }
  std::filesystem::remove(plan_file());
  await([&] { return !log_.lines_with("is withdrawn").empty(); });
}

TEST_F(WithAnAgent, APlanNamesEachOfAnIterationsEqualBuckets) {
  start_job();
  for (int bucket = 0; bucket < 7; ++bucket) tag_of_a_reduction();
  Plan plan = plan_with(fmt::format("{{id: a, {0}}}, {{id: b, {0}}}, {{id: c, {0}}}", kBucket));
  for (int bucket = 0; bucket < 3; ++bucket) plan.jobs[0].transfers.at(bucket).traffic_class = 2 - bucket;
  hand_down(serialize_plan(plan), "in classes 0 to 2 of 3");
  std::string classes;
  for (int bucket = 0; bucket < 5; ++bucket) {
    const std::string line = tag_of_a_reduction();
    classes += line.at(line.find("class=") + 6);
  }
  EXPECT_EQ(classes, "10210");
  two_->complete(101, {*second_, Operation::send, 8'000'000});
  EXPECT_THAT(log_.lines_with("send bytes=101 ").back(), HasSubstr("class=2 source=off"));
}

TEST_F(WithAnAgent, ASlotHoldsOnlyItsTransferAndEndsWithThePlan) {
  start_job();
  Plan plan = plan_with("{id: r, " + kBucket + "}");
  plan.jobs[0].transfers[0].opens_slot = true;
  plan.jobs[0].period = Seconds{60};
  plan.jobs[0].phase = Seconds{std::fmod(time_of_day().count() + 50, 60)};
  hand_down(serialize_plan(plan), "with a time slot");
  const Announced bulk(*first_, Operation::allreduce, 8'000'000), urgent(*second_, Operation::send);
  void* receive = one_->receive({one_->incoming(0, 100)});
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(two_->transfer(kSize / 4, &urgent), kSize / 4);
    EXPECT_EQ(one_->try_send(one_->outgoing(0, 100), &bulk), nullptr);
  }
  hand_down("", "is refused");
  void* send = one_->try_send(one_->outgoing(0, 100), &bulk);
  ASSERT_NE(send, nullptr);
  one_->finish({send}, receive);
}

TEST_F(WithAnAgent, APlanFileIsKeptToAndTheAgentIsTold) {
  Plan own = plan_with("{id: r, " + kBucket + "}");
  own.jobs[0].transfers[0].traffic_class = 1;
  save_plan(own, folder_ / "own");
  start_job({{"ECHELON_PLAN", folder_ / "own"}});
  EXPECT_TRUE(
      parse_reports(read_input_file(shared_files(".report").at(0), {1 << 20}), "").at(0).has_a_plan_file);
}

TEST_F(WithAnAgent, ALinkInPlaceOfTheReportIsReplacedAndNotFollowed) {
  start_job();
  const std::filesystem::path report = shared_files(".report").at(0),
                              victim = folder_.write("victim", "mine");
  std::filesystem::create_symlink(victim, folder_ / "link");
  std::filesystem::rename(folder_ / "link", report);
  await([&] { return !std::filesystem::is_symlink(report); });
  EXPECT_EQ(read_input_file(victim, {100}), "mine");
}

TEST_F(WithAnAgent, CudaAloneNamesItsGpus) {
  const std::unique_ptr<void, int (*)(void*)> cuda(dlopen(ECHELON_STANDIN_CUDA, RTLD_NOW), dlclose);
  ASSERT_NE(cuda, nullptr);
  const auto report = [&] {
    return parse_reports(read_input_file(shared_files(".report").at(0), {1 << 20}), "").at(0);
  };
  const ScopedEnvironment misleading(
      {{"LOCAL_RANK", "1"}, {"SLURM_STEP_GPUS", "2,3"}, {"CUDA_VISIBLE_DEVICES", "0,1"}});
  const Host host(sharing({{"ECHELON_JOB", "j"}, {"RANK", "3"}}));
  const auto without_a_context = host.communicator();
  const Announced first(*without_a_context, Operation::allreduce);
  await([&] { return !shared_files(".report").empty(); });
  EXPECT_THAT(report().gpu_uuids, SizeIs(0));

  for (const char* gpu : {"7", "7", "26"}) {
    const ScopedEnvironment context(Variables{{"STANDIN_GPU", gpu}});
    host.communicator();
  }
  await([&] { return report().gpu_uuids.size() > 1; });
  EXPECT_THAT(report().gpu_uuids, ::testing::ElementsAre("GPU-00112233-4455-6677-8899-aabbccddee07",
                                                         "GPU-00112233-4455-6677-8899-aabbccddee1a"));
  EXPECT_EQ(report().gpu, std::nullopt);
}

TEST_F(WithAnAgent, ItsIterationTimeIsBesideItsReportEvenWithNoMetrics) {
  start_job({{"ECHELON_METRICS", "off"}});
  await([&] {
    for (const std::size_t mebibytes : {8, 5})
      one_->complete(100, {*first_, Operation::allreduce, mebibytes << 20});
    return !shared_files(".iteration").empty();
  });
  const std::filesystem::path file = shared_files(".report").at(0).replace_extension(".iteration");
  EXPECT_GT(std::stod(read_input_file(file, {64})), 0);
}

}  // namespace
}  // namespace echelon::testing
