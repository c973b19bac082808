// Hints, groups and recordings, through the built library.

#include <gmock/gmock.h>

#include <cmath>

#include "base/input_file.h"
#include "nccl-plugin/hints/include/echelon/hints.h"
#include "scheduler/learn/recording.h"
#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::SizeIs;

/// A host that records, with a connection to itself.
class Watching : public ::testing::Test {
 protected:
  void start(Variables variables = {}) {
    variables.insert({{"ECHELON_LOG_SENDS", "1"},
                      {"ECHELON_RECORD", folder_ / "recording"},
                      {"ECHELON_METRICS", folder_ / "metrics"}});
    host_.emplace(variables);
    link_.emplace(*host_, *host_, 4096);
    first_ = host_->communicator();
    second_ = host_->communicator();
  }

  const echelon_hints_v1& hints() const {
    return host_->library().table<echelon_hints_v1>("echelonHints_v", 1);
  }

  /// Takes an operation from its first part to its last, and returns what its send logged.
  std::string run(const Announced& operation) {
    link_->complete(100, operation);
    return log_.lines_with("send bytes=100 ").back();
  }

  std::string finish_recording() {
    first_.reset();
    second_.reset();
    return read_input_file(files_in(folder_ / "recording").at(0), {1 << 20});
  }

  Log log_;
  TemporaryFolder folder_;
  std::optional<Host> host_;
  std::optional<Link> link_;
  std::unique_ptr<Profiler> first_;
  std::unique_ptr<Profiler> second_;
};

TEST_F(Watching, AHintedRoleStaysWithItsCommunicator) {
  start({{"ECHELON_POLICY", "static"}});
  hints().set_role(ECHELON_ROLE_BLOCKING);
  std::thread([&] { EXPECT_THAT(run({*second_, Operation::allreduce}), HasSubstr("role=bulk")); }).join();
  EXPECT_THAT(run({*first_, Operation::allreduce}), HasSubstr("role=blocking class=0 source=hint"));
  hints().set_role(ECHELON_ROLE_NONE);
  EXPECT_THAT(run({*first_, Operation::allreduce}), HasSubstr("role=blocking"));
  EXPECT_THAT(run({*second_, Operation::allreduce}), HasSubstr("role=bulk class=0 source=inferred"));
}

TEST_F(Watching, AHintedDeadlineIsTheDeadline) {
  start({{"ECHELON_POLICY", "plan"}});
  hints().set_deadline(0.25);
  EXPECT_THAT(run({*first_, Operation::allreduce}), HasSubstr("source=hint urgency=250000000"));
  hints().set_deadline(NAN);
  EXPECT_THAT(run({*first_, Operation::send}), HasSubstr("source=inferred urgency=-1"));
}

TEST_F(Watching, AGroupsSendsAreLearnedAsOne) {
  start();
  std::array<std::string, 2> deadlines;
  await([&] {
    run({*first_, Operation::allreduce});
    second_->begin_group();
    const std::array<Announced, 2> sends{{{*second_, Operation::send, 1}, {*second_, Operation::send, 2}}};
    for (int i = 0; i < 2; ++i) {
      const std::string line = run(sends.at(i));
      deadlines.at(i) = line.substr(line.find("source="));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
    return deadlines[0].starts_with("source=learned");
  });
  EXPECT_EQ(deadlines[0], deadlines[1]);
}

TEST_F(Watching, TheRecordingHasEveryOperationInOrder) {
  start();
  const Announced early(*first_, Operation::allreduce, 64);
  hints().mark_iteration();
  const Announced silent(*first_, Operation::send, 32);
  run({*second_, Operation::allgather, 16});
  run(early);
  const std::vector<Recording::Call> calls = decode_recording(finish_recording(), "f").calls;
  ASSERT_THAT(calls, SizeIs(3));
  EXPECT_EQ(std::tuple(calls[0].size.count, calls[0].sent.count, calls[0].is_marked),
            std::tuple(64, 100, false));
  EXPECT_EQ(std::tuple(calls[1].peer, calls[1].timing.end, calls[1].is_marked),
            std::tuple(1, Timing::kNever, true));
  EXPECT_LE(calls[2].timing.ready, calls[2].timing.end);
  EXPECT_LE(calls[2].timing.end, calls[0].timing.ready);
  EXPECT_THAT(files_in(folder_ / "metrics"), SizeIs(0));
}

TEST_F(Watching, TheRecordingEndsAtItsLimit) {
  start({{"ECHELON_RECORD_MAX", "500"}});
  for (int i = 0; i < 100; ++i) run({*first_, Operation::allreduce});
  const std::string content = finish_recording();
  EXPECT_THAT(content, SizeIs(::testing::AllOf(::testing::Gt(450), ::testing::Le(500))));
  EXPECT_FALSE(decode_recording(content, "f").is_cut_short);
  const Recording tail =
      decode_recording(read_input_file(files_in(folder_ / "recording").at(1), {1 << 20}), "f");
  EXPECT_TRUE(tail.process.is_tail);
  EXPECT_EQ(tail.calls.back().number, 99);
}

TEST_F(Watching, AStallIsRecordedAndSoIsItsEnd) {
  start();
  run({*first_, Operation::allreduce});
  const Announced stuck(*second_, Operation::allgather, 16);
  const Profiler::Step step = second_->step(stuck.event, true, 0);
  const auto stall = [&] {
    if (!std::filesystem::exists(folder_ / "recording") || files_in(folder_ / "recording").empty())
      return Recording().stall;
    const std::string content = read_input_file(files_in(folder_ / "recording")[0], {1 << 20});
    return content.empty() ? Recording().stall : decode_recording(content, "f").stall;
  };
  await([&] { return stall() && !stall()->pending.empty(); });
  EXPECT_EQ(stall().value_or(Recording::Stall()).pending.at(0).operation, Operation::allgather);
  second_->finish(step);
  const Recording recording = decode_recording(finish_recording(), "f");
  EXPECT_FALSE(recording.stall);
  EXPECT_EQ(recording.enqueued.size(), 2);
}

TEST_F(Watching, ALostPeerIsNamedWithItsRankHostAndOperation) {
  start({{"ECHELON_RANK", "7"}, {"NCCL_HOSTID", "node3"}});
  run({*first_, Operation::allgather});
  link_->close_receiver();
  EXPECT_THAT(error_of([&] { await([&] { return link_->try_send(link_->outgoing(0, 1)), false; }); }),
              ::testing::AllOf(HasSubstr("(rank 7 on node3) is lost"),
                               HasSubstr("number 0 of communicator 1, allgather")));
}

TEST_F(Watching, AFolderThatCannotBeWrittenCostsAWarning) {
  start({{"ECHELON_RECORD", "/dev/null/a"}, {"ECHELON_METRICS", "/dev/null/b"}});
  await([&] {
    return run({*first_, Operation::allreduce}), log_.lines_with("cannot be written").size() == 2;
  });
  EXPECT_EQ(link_->transfer(4096), 4096);
}

}  // namespace
}  // namespace echelon::testing
