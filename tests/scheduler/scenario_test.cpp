#include "workload/scenario/scenario.h"

#include <gmock/gmock.h>

#include <boost/algorithm/string/replace.hpp>

#include "scheduler/plan/plan_file.h"
#include "tests/support/environment.h"
#include "tests/support/plans.h"

namespace echelon {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const std::string kTopology = R"(topology:
  hosts: [a, b, c]
  switches: [s]
  links: [{between: [a, s], rate: 8Gbps}, {between: [b, s], rate: 8Gbps}]
)";

/// The tasks start on line 9.
std::string with_tasks(const std::string& tasks) {
  return kTopology + "jobs:\n  - name: j\n    placement: [a, b]\n    tasks:\n" + tasks;
}

std::string refusal(const std::string& text) {
  return testing::error_of([&] { parse_scenario(text, "s.yaml"); });
}

std::string plan_text(const std::filesystem::path& file) {
  return serialize_plan(testing::make_plan(load_scenario(file), 4));
}

TEST(Scenario, TasksOnOneCommunicatorRunInFileOrder) {
  const Scenario scenario = parse_scenario(with_tasks(R"(
      - {id: late, compute: 1s, rank: 1, after: [y]}
      - {id: x, send: 1MB, ranks: [1, 0], comm: p}
      - {id: y, send: 1MB, ranks: [0, 1], comm: p}
      - {id: z, send: 1MB, ranks: [0, 1]})"),
                                           "s.yaml");
  const JobGraph& graph = scenario.jobs[0].graph;
  EXPECT_THAT(graph.order(), ElementsAre(1, 2, 0, 3));
  EXPECT_THAT(std::vector(graph.dependencies(2).begin(), graph.dependencies(2).end()), ElementsAre(1));
  EXPECT_THAT(graph.consumers(1), ElementsAre());
  EXPECT_THAT(graph.consumers(2), ElementsAre(0));
  EXPECT_NE(graph.communicator_of(2), graph.communicator_of(3));
}

TEST(Scenario, MistakesAreNamedWithTheirLine) {
  const std::string first = "      - {id: one, compute: 1s, rank: 0}\n";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{id: x, compute: 1s, rank: 0, aftr: [one]}", "did you mean 'after'?"},
      {"{id: x, alreduce: 1MB, ranks: [0, 1]}", "did you mean 'allreduce'?"},
      {"{id: x, compute: 1s, rank: 0, after: [onee]}", "did you mean 'one'?"},
      {"{id: one, compute: 1s, rank: 0}", "already used on line 9"},
      {"{id: x, compute: 1s, rank: 2}", "from 0 to 1"},
      {"{id: x, compute: 5, rank: 0}", "write it with a unit"},
      {"{id: x, compute: 1s, compute: 2s, rank: 0}", "given twice"},
      {"{id: x, compute: 1s, send: 1MB, rank: 0}", "exactly one of"},
      {"{id: x, send: 1MB, ranks: [0]}", "[from, to]"},
      {"{id: x, allreduce: 1MB, ranks: [1, 1]}", "a rank twice"},
      {"{compute: 1s, rank: 0}", "needs 'id'"},
      {"{id: x, compute: 1s, rank: 0, after: x}", "'x' waits for 'x'"}};
  for (const auto& [task, cause] : cases) {
    EXPECT_THAT(refusal(with_tasks(first + "      - " += task)),
                AllOf(HasSubstr("s.yaml:10: "), HasSubstr(cause)));
  }
}

TEST(Scenario, ACycleThroughACommunicatorIsNamed) {
  EXPECT_THAT(refusal(with_tasks("      - {id: x, send: 1MB, ranks: [0, 1], comm: p, after: [y]}\n"
                                 "      - {id: y, send: 1MB, ranks: [0, 1], comm: p}")),
              HasSubstr("'x' waits for 'y' waits for 'x'"));
}

TEST(Scenario, ACollectiveNeedsEveryRankOfItsCommunicator) {
  EXPECT_THAT(refusal(with_tasks("      - {id: x, send: 1MB, ranks: [0, 1], comm: p}\n"
                                 "      - {id: y, allreduce: 1MB, ranks: [0], comm: p}")),
              AllOf(HasSubstr("s.yaml:10"), HasSubstr("'y' spans 1 ranks")));
}

TEST(Scenario, PlacementMustFitTheTopology) {
  const auto placed = [](const std::string& hosts) {
    return refusal(kTopology + "jobs: [{name: j, placement: " + hosts +
                   ", tasks: [{id: x, send: 1MB, ranks: [0, 1]}]}]");
  };
  EXPECT_EQ(placed("[a, a]"), "");
  EXPECT_THAT(placed("[a, c]"), HasSubstr("no links lead from 'a' to 'c'"));
  EXPECT_THAT(placed("[a, s]"), HasSubstr("is a switch"));
  EXPECT_THAT(placed("[a, nowhere]"), HasSubstr("has no 'nowhere'"));
  EXPECT_THAT(refusal(kTopology + "jobs: [{name: j, tasks: [{id: x, compute: 1s, rank: 7}]}]"),
              HasSubstr("8 ranks but the topology has 3 hosts"));
}

TEST(Scenario, UnusableFilesAreRefused) {
  EXPECT_THAT(refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(refusal("- a\n- b"), HasSubstr("must be a map"));
  EXPECT_THAT(refusal("jobs:\n\t- a: 1\n  \t  \tb: 2"), HasSubstr("tabs"));
  EXPECT_THAT(refusal("version: 2\nfuture: 1"), HasSubstr("needs a newer Echelon"));
  EXPECT_THAT(refusal("jobs: " + std::string(100'000, '[')), HasSubstr("s.yaml:1: "));
  EXPECT_THAT(testing::error_of([] { load_scenario("/no/such.yaml"); }),
              HasSubstr("/no/such.yaml: cannot be read"));
  EXPECT_THAT(testing::error_of([] { load_scenario("/dev/zero"); }), HasSubstr("larger than the limit"));
}

TEST(Scenario, AliasesCannotBlowAFileUp) {
  std::string tasks =
      "      - {id: t, compute: 1s, rank: 0}\n      - {id: u, compute: 1s, rank: 0, after: &many [t";
  for (int i = 0; i < 3000; ++i) tasks += ",t";
  tasks += "]}\n";
  for (int i = 0; i < 3000; ++i)
    tasks += "      - {id: u" + std::to_string(i) + ", compute: 1s, rank: 0, after: *many}\n";
  EXPECT_THAT(refusal(with_tasks(tasks)), HasSubstr("aliases add more than"));
}

TEST(Scenario, OrdinaryVariationsGiveTheSamePlan) {
  const testing::TemporaryFolder folder;
  const std::string clean = with_tasks(
      "      - {id: x, compute: 1s, rank: 0}\n      - {id: y, send: 2GB, ranks: [0, 1], after: [x]}\n");
  const std::string expected = plan_text(folder.write("clean.yaml", clean));
  std::string windows = "\xef\xbb\xbf";
  for (const char letter : clean) windows += letter == '\n' ? "\r\n" : std::string(1, letter);
  EXPECT_EQ(plan_text(folder.write("windows.yaml", windows)), expected);
  std::erase(windows, '\n');
  EXPECT_EQ(plan_text(folder.write("carriage-returns.yaml", windows)), expected);
  for (const char* spaces : {"  ", "    "})
    EXPECT_EQ(plan_text(folder.write("tabs.yaml", boost::replace_all_copy(clean, spaces, "\t"))), expected);
  folder.write("cluster.yaml", "Hosts: [a, b]\nLINKS:\n- {between: [a, b], rate: 1 GB/s}");
  EXPECT_EQ(plan_text(folder.write("typed.yaml", R"(---
Topology: cluster.yaml
Jobs:
- Name: "j"
  Tasks:
  - {ID: x, Compute: 1000 ms, rank: "0", after: }
  - {id: y, Send: 2000 mb, ranks: [0, 1,], after: x}   # A comment.
)")),
            expected);
}

}  // namespace
}  // namespace echelon
