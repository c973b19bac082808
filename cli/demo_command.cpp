#include <fmt/core.h>
#include <sys/mman.h>

#include <cstdlib>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/input_error.h"
#include "base/text.h"
#include "bench/driver/job_player.h"
#include "bench/driver/launcher.h"
#include "bench/driver/sweep.h"
#include "cli/commands.h"
#include "cli/locations.h"
#include "cli/scenario_input.h"
#include "nccl-plugin/base/failure.h"
#include "scheduler/learn/schedule.h"
#include "scheduler/plan/plan_file.h"
#include "workload/job/lanes.h"

namespace echelon::cli {
namespace {

constexpr int kMostPlayedRanks = 16;

/// A path to a file in memory, which child processes share and which goes with this process.
std::string memory_file() {
  const int descriptor = memfd_create("echelon-demo", 0);
  if (descriptor < 0) throw plugin::system_failure("create a file in memory");
  return fmt::format("/proc/self/fd/{}", descriptor);
}

BitRate link_rate_of(const Topology& topology, GpuIndex gpu) {
  for (const Link& link : topology.links()) {
    if (link.from == topology.nic_of(gpu)) return link.rate;
  }
  throw InputError("host " + quote(topology.host_of(gpu).name) + " has no link");
}

/// The median iteration. Each run has its own processes, as the plugin reads its settings once.
Seconds play(const Scenario& scenario, const char* policy, const std::string& plan_file,
             const DemoOptions& options) {
  const Job& job = scenario.jobs[0];
  const std::string result_file = memory_file();
  const int status =
      driver::run_local_ranks(job.graph.rank_count(), Seconds{60}, [&](driver::Bootstrap& bootstrap) {
        const BitRate rate = link_rate_of(scenario.topology, job.placement[bootstrap.rank()]);
        setenv("ECHELON_TCP_PACE", fmt::format("{}bps", rate.bits_per_second).c_str(), 1);
        setenv("ECHELON_POLICY", policy, 1);
        setenv("ECHELON_PLAN", plan_file.c_str(), 1);
        // A replay wants one run, and is most exact of an unordered one.
        if (policy != std::string_view("fair")) unsetenv("ECHELON_RECORD");
        const driver::PluginLibrary library(plugin_path(options.plugin));
        const JobGraph graph = unfolded(job.graph);
        driver::JobPlayer player(library, bootstrap, graph);
        player.play_iteration(true);
        const bool has_a_trial = policy == std::string_view("echelon");
        for (std::uint64_t round = 1; has_a_trial && round < kFirstOutcome; ++round)
          player.play_iteration(false);
        std::vector<Seconds> times(options.iterations);
        for (Seconds& time : times) time = player.play_iteration(false);
        if (bootstrap.rank() == 0) std::ofstream(result_file) << driver::percentile(times, 0.5).count();
        return 0;
      });
  double seconds = 0;
  if (status != 0 || !(std::ifstream(result_file) >> seconds))
    throw std::runtime_error("the demo's ranks failed");
  return Seconds{seconds};
}

}  // namespace

int run_demo(const DemoOptions& options) {
  const std::string file =
      options.scenario.empty() ? (data_folder() / "examples/demo.yaml").string() : options.scenario;
  const Scenario scenario = load_scenario(file, scenario_options());
  const Job& job = scenario.jobs[0];
  if (scenario.jobs.size() != 1 || job.graph.rank_count() > kMostPlayedRanks) {
    throw InputError({file}, fmt::format("the demo plays one job of at most {} ranks", kMostPlayedRanks));
  }
  const sim::Model model(scenario);
  const Plan plan = sim::plan_of(model, sim::search_plan(model, {.classes = 1, .effort = 0.1}));
  const std::string plan_file = memory_file();
  save_plan(plan, plan_file);
  setenv("ECHELON_JOB", job.name.c_str(), 1);
  setenv("ECHELON_TRANSPORT", "tcp", 1);
  setenv("NCCL_SOCKET_IFNAME", "=lo", 1);

  const auto say = [&](const std::string& line) {
    if (!options.json) fmt::print("{}\n", line);
    std::fflush(stdout);
  };
  say(fmt::format(
      "Playing {}: {} ranks, {} transfers an iteration, on {} links.\nReal bytes go through the plugin over "
      "paced loopback TCP; computation is a timed wait.\n",
      quote(job.name), job.graph.rank_count(), plan.jobs[0].transfers.size(),
      to_string(link_rate_of(scenario.topology, job.placement[0]))));
  const Seconds off = play(scenario, "fair", "", options);
  say(fmt::format("  ordering off   {:.3f} s an iteration", off.count()));
  const Seconds by_default = play(scenario, "echelon", "", options);
  say(fmt::format("  by default     {:.3f} s an iteration   {:.2f}x as fast, after a trial of {} iterations",
                  by_default.count(), off / by_default, kFirstOutcome));
  const Seconds on = play(scenario, "plan", plan_file, options);
  say(fmt::format("  with a plan    {:.3f} s an iteration   {:.2f}x as fast", on.count(), off / on));
  say(
      fmt::format("  no contention  {:.3f} s, which no order can beat\n\nMedians of {} iterations, after one "
                  "whose data was "
                  "checked.",
                  plan.jobs[0].iteration.count(), options.iterations));
  if (options.json) {
    const nlohmann::ordered_json result = {{"ordering_off_s", off.count()},
                                           {"ordering_on_s", on.count()},
                                           {"by_default_s", by_default.count()},
                                           {"uncontended_s", plan.jobs[0].iteration.count()},
                                           {"speedup", off / on}};
    fmt::print("{}\n", result.dump());
  }
  return 0;
}

}  // namespace echelon::cli
