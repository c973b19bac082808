// The plugin as a guest in someone's process.

#include <gmock/gmock.h>
#include <malloc.h>

#include <deque>

#include "base/input_file.h"
#include "nccl-plugin/base/settings.h"
#include "scheduler/learn/learner.h"
#include "tests/plugin/host.h"

namespace echelon::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Loading, OneLineSaysWhatWasChosen) {
  const Log log;
  Host host;
  driver::Net::open(host.library(), driver::kNewestNetVersion);
  EXPECT_THAT(
      log.lines_with(""),
      ElementsAre(AllOf(HasSubstr(on_rdma() ? "transport verbs" : "transport tcp"),
                        HasSubstr(on_rdma() ? "rxe0:1 (RoCE v2, GID 1 = 10.77.0.1)" : "lo (127.0.0.1)"),
                        HasSubstr("tagged by profiler events"), HasSubstr("no plan"))));
}

TEST(Loading, WithNoRdmaDeviceTcpIsChosenWithAWarning) {
  const Log log;
  const Host automatic({{"ECHELON_TRANSPORT", ""}, {"NCCL_IB_HCA", "=absent"}});
  EXPECT_THAT(log.lines_with(""), ElementsAre(AllOf(HasSubstr("no RDMA device"), HasSubstr("Using TCP")),
                                              HasSubstr("transport tcp")));
  EXPECT_THAT(error_of([] {
                Host({{"ECHELON_TRANSPORT", "verbs"}, {"NCCL_IB_DISABLE", "1"}});
              }),
              HasSubstr("NCCL_IB_DISABLE is set"));
}

TEST(Loading, ABadSettingIsNamed) {
  const std::vector<std::array<std::string, 3>> cases{{"ECHELON_TRANSPORT", "verb", "did you mean 'verbs'?"},
                                                      {"ECHELON_DSCP", "46,64", "from 0 to 63"},
                                                      {"ECHELON_PEER_TIMEOUT", "30", "with a unit"},
                                                      {"ECHELON_BUDGET_MIN", "1GB", "ECHELON_BUDGET_MAX"},
                                                      {"NCCL_SOCKET_IFNAME", "=l0", "no running interface"}};
  for (const auto& [name, value, cause] : cases) {
    const Variables variables{{name, value}};
    EXPECT_THAT(error_of([&] { Host{variables}; }), AllOf(HasSubstr(name), HasSubstr(cause)));
  }
}

TEST(Loading, TheProfilerHalfWorksAlone) {
  const ScopedEnvironment environment({{"ECHELON_TRANSPORT", "verbs"}, {"NCCL_IB_DISABLE", "1"}});
  const TemporaryFolder folder;
  std::filesystem::copy_file(ECHELON_PLUGIN, folder / "plugin.so");
  const driver::PluginLibrary library(folder / "plugin.so");
  EXPECT_THROW(driver::Net::open(library, driver::kNewestNetVersion), PluginError);
  const auto profiler = Profiler::open(library, driver::kNewestProfilerVersion, 2, 0);
  EXPECT_NE(profiler->step(profiler->announce(Operation::send, {1}, 1), true, 0).event, nullptr);
}

TEST(Loading, RepeatedUseLeavesNothingBehind) {
  for (const int version : {8, driver::kNewestNetVersion}) {
    Host host({}, version);
    const auto cycle = [&] {
      const auto net = driver::Net::open(host.library(), version);
      const auto communicator = host.communicator();
      const Announced operation(*communicator, Operation::allreduce);
      EXPECT_EQ(Link(host, host, 4096).transfer(4096, &operation), 4096);
    };
    const auto descriptors = entries_in("/proc/self/fd");
    const auto threads = entries_in("/proc/self/task");
    // The plugin's own threads allocate meanwhile, so one reading would be chance.
    const auto least_heap_after = [&](int cycles) {
      std::size_t least = SIZE_MAX;
      for (int i = 0; i < cycles + 10; ++i) {
        cycle();
        if (i >= cycles) least = std::min(least, mallinfo2().uordblks);
      }
      return least;
    };
    const std::size_t heap = least_heap_after(20);
    const std::size_t remembered = 50 * sizeof(Learner::Observation);  // Its window is still filling.
    // The allocator's caches move by a few blocks. The leak sanitizer sees what is smaller.
    EXPECT_LE(least_heap_after(40), heap + remembered + 4096);
    EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
    // The kernel wakes whoever joins a thread before it takes that thread off this list.
    await([&] { return entries_in("/proc/self/task") <= threads; });
  }
}

TEST(Loading, ClosingAndReopeningTheLibraryKeepsItsOneState) {
  const ScopedEnvironment environment(
      {{"ECHELON_TRANSPORT", "tcp"}, {"NCCL_SOCKET_IFNAME", "=lo"}, {"NCCL_PROFILER_PLUGIN", ""}});
  const Log log;
  const auto descriptors = entries_in("/proc/self/fd");
  for (int i = 0; i < 50; ++i) {
    const driver::PluginLibrary library(ECHELON_PLUGIN);
    EXPECT_EQ(driver::Net::open(library, 8 + i % 5)->devices(), 1);
  }
  EXPECT_EQ(log.lines_with("transport tcp").size(), 1U);
  EXPECT_EQ(entries_in("/proc/self/fd"), descriptors);
}

TEST(Loading, PropertiesCanBeReadFromManyThreadsAndStayValid) {
  Host host;
  const char* name = host.net().properties(0).name;
  std::deque<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&] {
      for (int call = 0; call < 1000; ++call) ASSERT_EQ(host.net().properties(0).name, name);
    });
  }
  threads.clear();
  EXPECT_STREQ(name, on_rdma() ? "rxe0" : "lo");
  EXPECT_THROW(host.net().properties(1), PluginError);
}

TEST(Settings, TheManualListsEachAsDeclared) {
  const std::string manual = read_input_file(ECHELON_SOURCE_FOLDER "/docs/settings.md", {1 << 20});
  for (const auto& [name, type, fallback, help, apply] : plugin::setting_table()) {
    const std::string row = std::string("| `") + name + "` | " + type + " | " +
                            (*fallback != 0 ? fallback : "unset") + " | " + help + " |";
    EXPECT_NE(manual.find(row), std::string::npos) << row;
  }
}

}  // namespace
}  // namespace echelon::testing
