// Processes that share a host: their gates, PXN, and the files that the agent reads and writes.

#include <dlfcn.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>
#include <cstring>
#include <random>

#include "base/clock.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "nccl-plugin/host/shared_votes.h"
#include "scheduler/gate/table.h"
#include "scheduler/messages/report.h"
#include "scheduler/plan/plan_file.h"
#include "tests/plugin/order.h"
#include "tests/support/plans.h"

namespace echelon::testing {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::SizeIs;

/// A real process, which runs `body` and then waits to be killed. Make it before any thread.
class Child {
 public:
  struct Message {
    std::atomic<bool> is_ready;
    void* context;
    void* event;
  };

  template <typename Body>
  explicit Child(Body body) : id_(fork()) {
    if (id_ == 0) body(*message_);
    await([&] { return message_->is_ready.load(); });
  }
  Child(const Child&) = delete;
  ~Child() {
    kill(id_, SIGKILL);
    waitpid(id_, nullptr, 0);
    munmap(message_, sizeof(Message));
  }

  [[noreturn]] static void rest(Message& message) {
    message.is_ready = true;
    while (true) pause();
  }

  int id() const { return id_; }
  const Message& message() const { return *message_; }

 private:
  Message* message_ = static_cast<Message*>(
      mmap(nullptr, sizeof(Message), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  int id_;
};

class Neighbours : public Order {
 protected:
  Variables sharing(Variables more = {}) const {
    more["ECHELON_SHARED"] = folder_ / "shared";
    return more;
  }

  std::vector<std::filesystem::path> shared_files(const std::string& extension) const {
    std::vector<std::filesystem::path> files = files_in(folder_ / "shared");
    std::erase_if(files, [&](const auto& file) { return file.extension() != extension; });
    return files;
  }

  static int segment_named_in(const std::filesystem::path& file) {
    return std::stoi(read_input_file(file, {100}));
  }

  /// It has an urgent send under way, with chunks in flight and more that are ready.
  std::unique_ptr<Child> busy_neighbour() const {
    return std::make_unique<Child>([&](Child::Message& message) {
      Host sender(sharing({{"ECHELON_POLICY", "static"}, {"ECHELON_JOB", "j"}})),
          receiver({}, driver::kNewestNetVersion, 1);
      const auto other = sender.communicator(), own = sender.communicator();
      Link idle(sender, receiver), busy(sender, receiver, kSize);
      const Announced bulk(*other, Operation::allreduce), urgent(*own, Operation::send);
      idle.transfer(1, &bulk);
      busy.receive({busy.incoming(0, kSize)});
      busy.send(busy.outgoing(0, kSize), &urgent);
      Child::rest(message);
    });
  }

  /// The chunks of one all-reduce, on a connection of its own, that went through the gate.
  int gated_chunks() {
    {
      Link link(*a_, b_, kSize / 8);
      const Announced bulk(*first_, Operation::allreduce);
      EXPECT_EQ(link.transfer(kSize / 8, &bulk), kSize / 8);
      EXPECT_TRUE(link.arrived(0, kSize / 8));
    }
    const std::string line = log_.lines_with("closed connection").back();
    return std::stoi(line.substr(line.find("gated_chunks=") + 13));
  }
};

TEST_F(Neighbours, ASendOvertakesAnotherProcesssAllReduce) {
  start(sharing(), Variables{});
  EXPECT_LT(race({*first_, Operation::allreduce}, {*second_, Operation::send}), kSize / 2);
  EXPECT_THAT(log_.lines_with("gates shared through"), SizeIs(2));
}

TEST_F(Neighbours, SeparateJobsAreNotOrdered) {
  start(sharing(), Variables{{"ECHELON_JOB", "k"}});
  race({*first_, Operation::allreduce}, {*second_, Operation::send});
  EXPECT_THAT(totals(), Each(HasSubstr("gated_chunks=0")));
}

TEST_F(Neighbours, AJobsProcessesHearEachOthersVetoesAndNoOtherJobs) {
  plugin::Settings settings;
  settings.shared = folder_ / "shared";
  std::array<Votes, 3> votes;
  std::array<plugin::SharedVotes, 3> shared;
  votes[0].veto(Votes::kNoRoles);
  for (int process = 0; process < 3; ++process) {
    shared.at(process).join(settings, process < 2 ? "j" : "k");
    shared.at(process).exchange(votes.at(process));
  }
  EXPECT_TRUE(votes[1].is_vetoed(0, Votes::kNoRoles));
  EXPECT_FALSE(votes[2].is_vetoed(0, Votes::kNoRoles));
}

TEST_F(Neighbours, APlanForTwoJobsOrdersThemByClass) {
  Plan plan = make_plan(parse_scenario("jobs: [{name: j, tasks: [{id: s, send: 4MiB, ranks: [0, 1]}]},"
                                       "{name: k, tasks: [{id: r, allreduce: 4MiB, ranks: [0, 1]}]}]",
                                       "s.yaml"),
                        2);
  plan.jobs[0].transfers[0].traffic_class = 1;
  save_plan(plan, folder_ / "plan");
  start(sharing({{"ECHELON_PLAN", folder_ / "plan"}, {"RANK", "0"}, {"ECHELON_POLICY", ""}}),
        Variables{{"ECHELON_JOB", "k"}});
  EXPECT_LT(race({*first_, Operation::send, kSize}, {*second_, Operation::allreduce, kSize}), kSize / 2);
}

TEST_F(Neighbours, AlikeProcessesAndThoseWithOrderingOffAreNotGated) {
  start(sharing(), Variables{});
  race({*first_, Operation::allreduce}, {*second_, Operation::allreduce});
  Host unordered(sharing({{"ECHELON_POLICY", "fair"}, {"ECHELON_JOB", "j"}}));
  const auto communicator = unordered.communicator();
  const Announced urgent(*communicator, Operation::send);
  Link link(unordered, b_);
  link.transfer(1, &urgent);
  EXPECT_EQ(gated_chunks(), 0);
}

TEST_F(Neighbours, OnlyTheUserOrTheChosenGroupCanOpenTheTable) {
  const auto mode_of = [](const std::filesystem::path& path) {
    return static_cast<int>(std::filesystem::status(path).permissions()) & 0777;
  };
  const auto mode_of_the_table = [](const std::filesystem::path& file) {
    shmid_ds status{};
    shmctl(segment_named_in(file), IPC_STAT, &status);
    return status.shm_perm.mode & 0777;
  };
  start(sharing());
  EXPECT_EQ(mode_of_the_table(shared_files(".gate").at(0)), 0600);
  EXPECT_EQ(mode_of(folder_ / "shared"), 0700);
  EXPECT_EQ(mode_of(shared_files(".gate").at(0)), 0600);

  Host member({{"ECHELON_JOB", "j"},
               {"ECHELON_SHARED", folder_ / "group"},
               {"ECHELON_GROUP", std::to_string(getegid())}});
  const Link link(member, b_);
  EXPECT_EQ(mode_of(folder_ / "group"), 0770);
  EXPECT_EQ(mode_of(files_in(folder_ / "group").at(0)), 0660);
  EXPECT_EQ(mode_of_the_table(files_in(folder_ / "group").at(0)), 0660);
}

TEST_F(Neighbours, WithNoSafeFolderEachProcessHasItsOwnGateAndSaysSo) {
  std::filesystem::create_directory(folder_ / "shared");
  chmod((folder_ / "shared").c_str(), 0777);
  start(sharing(), Variables{{"ECHELON_SHARED", folder_ / "absent/shared"}});
  race({*first_, Operation::allreduce}, {*second_, Operation::send});
  EXPECT_THAT(totals(), Each(HasSubstr("gated_chunks=0")));
  EXPECT_THAT(
      log_.lines_with("has a gate of its own"),
      ::testing::ElementsAre(HasSubstr("can be written by other users"), HasSubstr("cannot be made")));
}

TEST_F(Neighbours, OneThatIsFrozenHoldsNobodyAndOneThatIsKilledIsForgotten) {
  auto neighbour = busy_neighbour();
  kill(neighbour->id(), SIGSTOP);
  start(sharing());
  EXPECT_GT(gated_chunks(), 0);
  neighbour.reset();
  await([&] { return gated_chunks() == 0; });
}

TEST_F(Neighbours, NothingWrittenInTheTableSpoilsAByte) {
  start(sharing(), Variables{});
  const Announced bulk(*first_, Operation::allreduce), urgent(*second_, Operation::send);
  for (unsigned seed = 0; seed < 6; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    void* receive = one_->receive({one_->incoming(0, kSize / 8)});
    two_->transfer(1, &urgent);
    void* send = one_->send(one_->outgoing(0, kSize / 8), &bulk);
    std::string noise(sizeof(GateTable), seed == 0 ? '\0' : '\xff');
    if (seed > 1) std::generate(noise.begin(), noise.end(), std::mt19937(seed));
    void* table = shmat(segment_named_in(shared_files(".gate").at(0)), nullptr, 0);
    std::memcpy(table, noise.data(), noise.size());
    shmdt(table);
    one_->finish({send}, receive);
    EXPECT_EQ(two_->transfer(kSize / 8, &urgent), kSize / 8);
    EXPECT_TRUE(one_->arrived(0, kSize / 8) && two_->arrived(0, kSize / 8));
  }
}

/// Whether the owner has a profiler of the user's chained behind ours.
class Pxn : public Neighbours, public ::testing::WithParamInterface<bool> {};

TEST_P(Pxn, ARelayedSendKeepsItsTagBesideALocalOneInAMultiReceive) {
  save_plan(make_plan(parse_scenario(R"(jobs: [{name: j, tasks: [{id: x, send: 1MB, ranks: [1, 2], comm: ep},
      {id: work, compute: 1s, rank: 2, after: x}, {id: y, send: 2MB, ranks: [1, 2], comm: ep}]}])",
                                     "s.yaml"),
                      3),
            folder_ / "plan");
  const Variables job{{"ECHELON_PLAN", folder_ / "plan"},
                      {"ECHELON_POLICY", "plan"},
                      {"ECHELON_DSCP", "46,26,0"},
                      {"ECHELON_LOG_SENDS", "1"},
                      {"ECHELON_PROFILER", GetParam() ? ECHELON_OTHER_PROFILER : ""},
                      {"OTHER_PROFILER_EVENTS", "2"}};
  const ScopedEnvironment for_the_other_profiler(job);
  const Child owner([&](Child::Message& message) {
    const Host host(Variables{{"RANK", "1"}});
    const auto communicator = host.communicator(5);
    communicator->announce(Operation::send, {1'000'000}, 1);
    message.event = communicator->announce(Operation::send, {2'000'000}, 1);
    message.context = communicator->context();
    Child::rest(message);
  });
  Host relay(Variables{{"RANK", "0"}});
  const auto communicator = relay.communicator(5);
  Link link(relay, b_);
  const Announced local(*communicator, Operation::allgather);
  Announced relayed = local;
  relayed.event = owner.message().event;
  relayed.context = owner.message().context;
  relayed.process = owner.id();

  void* receive = link.receive({link.incoming(0, 100, 0), link.incoming(100, 200, 1)});
  link.finish({link.send(link.outgoing(100, 200, 1), &relayed), link.send(link.outgoing(0, 100, 0), &local)},
              receive, 2);
  EXPECT_TRUE(link.arrived(0, 300));
  EXPECT_THAT(
      log_.lines_with("send bytes=200").at(0),
      HasSubstr("communicator=1000001 operation=send number=1 position=1 role=blocking class=2 source=plan"));
  EXPECT_THAT(log_.lines_with("send bytes=100").at(0), HasSubstr("communicator=1 operation=allgather"));
}

TEST_F(Neighbours, SendsRelayedForItsOwnCommunicatorLeaveAProcessWithOne) {
  constexpr std::uint64_t kHash = 0x1234'5678'9abc'def0;
  const Variables job{{"ECHELON_POLICY", "static"}};
  const Child owner([&](Child::Message& message) {
    const Host host(job);
    const auto other = host.communicator(), communicator = host.communicator(5, 1, kHash);
    message.event = communicator->announce(Operation::send, {1'000'000}, 0);
    message.context = communicator->context();
    Child::rest(message);
  });
  Host relay(job);
  const auto communicator = relay.communicator(5, 0, kHash);
  const Announced local(*communicator, Operation::allreduce);
  Announced relayed = local;
  relayed.event = owner.message().event;
  relayed.context = owner.message().context;
  relayed.process = owner.id();
  {
    Link link(relay, b_);
    for (const Announced* operation : std::array<const Announced*, 3>{&local, &relayed, &local})
      link.transfer(1000, operation);
  }
  EXPECT_THAT(log_.lines_with("closed connection").at(0), HasSubstr("attributed=3 planned=0 gated_chunks=0"));
}

INSTANTIATE_TEST_SUITE_P(Chained, Pxn, ::testing::Bool());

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
