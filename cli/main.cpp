#include <CLI/CLI.hpp>
#include <climits>
#include <cstdio>

#include "cli/commands.h"
#include "scheduler/base/text.h"
#include "scheduler/job/task.h"
#include "scheduler/plan/plan.h"
#include "scheduler/policy/policy.h"
#include "scheduler/topology/topology.h"

namespace echelon::cli {
namespace {

constexpr int kErrorStatus = 2;
constexpr int kMany = 1'000'000;

void add_assumed_flags(CLI::App& command, AssumedFlags& flags) {
  command.add_option("--link-rate", flags.link_rate,
                     "Each host's link, with no topology or with Slurm's (200Gbps)");
  command.add_option("--gpus-per-node", flags.gpus_per_node, "In Slurm's topology")
      ->check(CLI::Range(1, HostShape::kMostGpus));
  command.add_option("--oversubscription", flags.oversubscription,
                     "Of the leaves in Slurm's topology, such as 4:1");
}

void add_search_flags(CLI::App& command, ScenarioFlags& flags) {
  command.add_option("--classes", flags.classes, "Traffic classes that the switches have; 1 for none")
      ->check(CLI::Range(1, kMostTrafficClasses));
  command.add_option("--floor", flags.floor,
                     "No job may fall below this share of its speed under fair sharing");
  command.add_option("--effort", flags.effort, "Scales the plan search; 0 tries only fixed rules")
      ->check(CLI::Range(0.0, 1000.0));
  command.add_flag("--no-phases", flags.no_phases, "Do not let jobs take turns by the clock");
}

void add_scenario_flags(CLI::App& command, ScenarioFlags& flags) {
  command.add_option("--topology", flags.topology, "A name or a file, in place of any that the input has");
  command.add_option("--ranks", flags.ranks, "The job's, for a trace that does not say")
      ->check(CLI::Range(1, kMostRanks));
  add_assumed_flags(command, flags.assumed);
  add_search_flags(command, flags);
  command.add_option("--window", flags.window,
                     "Post receives late; a send stalls after this much, such as 4MiB");
  command.add_option("--overlap-slowdown", flags.overlap_slowdown,
                     "What a collective costs the compute beside it, such as 10%");
}

void add_comparison_flags(CLI::App& command, SimOptions& options) {
  add_scenario_flags(command, options.scenario);
  command.add_option("--policy", options.policies, "A list of " + join(policy_names()) + "; or all")
      ->allow_extra_args(false);
  command.add_option("--enforce", options.enforce, "What the plugin can do, or the fluid model")
      ->transform(CLI::IsMember({"plugin", "ideal"}, CLI::ignore_case));
  command.add_option("--jitter", options.scenario.jitter,
                     "The standard deviation of compute times, such as 5%");
  command.add_option("--seed", options.scenario.seed, "For the jitter")->check(CLI::Range(0, INT_MAX));
  command.add_option("--trials", options.trials, "Further runs, with jitter and other start times")
      ->check(CLI::Range(0, 1000));
  command.add_flag("--steer", options.steer,
                   "Let the plan choose ECMP paths too, which the plugin cannot do");
  command.add_option("--html", options.html, "Also write a page with timelines and charts");
  command.add_option("--perfetto", options.perfetto, "Also write the timelines for Perfetto");
  command.add_option("--csv", options.csv, "Also write a row for each computation and transfer");
  command.add_flag("--timing", options.timing, "Also say how long planning and simulating took");
  command.add_flag("--all", options.all_rows, "List every link, EchelonFlow and step");
  command.add_flag("--json", options.json, "Print one JSON object instead of tables");
}

CLI::App* add_replay(CLI::App& app, SimOptions& options) {
  CLI::App* replay =
      app.add_subcommand("replay", "Predict what ordering would gain in a recorded or generated trace");
  replay
      ->add_option("TRACE", options.scenario.file,
                   "A file or a folder: a recording, Chakra, PyTorch profiler, AICB or coflow benchmark")
      ->required();
  add_comparison_flags(*replay, options);
  replay->add_flag("--summary", options.only_summary, "Only read the trace, and say what it holds")
      ->excludes("--html", "--perfetto", "--csv");
  replay->footer(
      "Examples:\n  echelon replay profiles/ --html report.html\n"
      "  echelon replay examples/traces/pipeline.txt --topology two-racks --policy all");
  return replay;
}

CLI::App* add_sim(CLI::App& app, SimOptions& options) {
  CLI::App* sim = app.add_subcommand("sim", "Predict what ordering would gain in a scenario");
  sim->add_option("SCENARIO", options.scenario.file, "A scenario in YAML")->required();
  add_comparison_flags(*sim, options);
  sim->footer(
      "Examples:\n  echelon sim examples/two-jobs.yaml\n"
      "  echelon sim examples/gpt-pipeline.yaml --policy all --enforce ideal --trials 8");
  return sim;
}

CLI::App* add_topo(CLI::App& app, TopoOptions& options) {
  CLI::App* topo = app.add_subcommand("topo", "Summarise and check a topology");
  topo->add_option("TOPOLOGY", options.topology, "A name, or a topology's or a scenario's file")->required();
  add_assumed_flags(*topo, options.assumed);
  topo->add_option("--gpus", options.gpus, "Grow a named cluster to hold so many")
      ->check(CLI::Range(0, kMostRanks));
  topo->add_flag("--json", options.json, "Print one JSON object instead of text");
  topo->footer("Example:\n  echelon topo dgx-h100 --gpus 1024");
  return topo;
}

CLI::App* add_plan(CLI::App& app, PlanOptions& options) {
  CLI::App* plan = app.add_subcommand("plan", "Work out the order in which a job's transfers should finish");
  plan->add_option("SCENARIO", options.scenario.file, "A scenario in YAML, or a trace")->required();
  add_scenario_flags(*plan, options.scenario);
  plan->add_option("-o,--output", options.output, "Write the plan to this file, for ECHELON_PLAN");
  plan->add_option("--rank", options.rank, "Show only what this rank sends")->check(CLI::NonNegativeNumber);
  plan->add_flag("--all", options.all_rows, "Do not cut long tables");
  plan->add_flag("--json", options.json, "Print one JSON object instead of tables");
  plan->footer("Example:\n  echelon plan examples/gpt-pipeline.yaml -o gpt.plan");
  return plan;
}

CLI::App* add_calibrate(CLI::App& app, CalibrateOptions& options) {
  CLI::App* calibrate =
      app.add_subcommand("calibrate", "Fit a topology's latencies and efficiencies to nccl-tests logs");
  calibrate->add_option("LOG", options.logs, "The output of nccl-tests, or a folder of it")->required();
  calibrate->add_option("--topology", options.topology, "The cluster that ran them: a name or a file")
      ->required();
  add_assumed_flags(*calibrate, options.assumed);
  calibrate->add_option("-o,--output", options.output, "Write the fitted topology to this file");
  calibrate->add_option("--collective", options.collective, "For logs that do not say, such as allgather");
  calibrate->add_option("--ranks", options.ranks, "For logs that do not list their ranks")
      ->check(CLI::Range(1, kMostRanks));
  calibrate->add_flag("--all", options.all_rows, "List the residual of every size");
  calibrate->add_flag("--json", options.json, "Print one JSON object instead of tables");
  calibrate->footer("Example:\n  echelon calibrate logs/ --topology dgx-a100 -o our-cluster.yaml");
  return calibrate;
}

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* bench = app.add_subcommand("bench", "Time a collective through the plugin, on host memory");
  bench
      ->add_option("COLLECTIVE", options.collective,
                   "allreduce, allgather, reducescatter, alltoall or sendrecv")
      ->required();
  bench->add_option("--ranks", options.ranks, "Local ranks to start (2), unless a launcher started this one")
      ->check(CLI::Range(1, kMostRanks));
  bench->add_option("--simulate", options.simulated_topology,
                    "Predict the sweep on this topology, by default on all its GPUs");
  add_assumed_flags(*bench, options.assumed);
  bench->add_option("-b,--minbytes", options.least, "First size; K, M and G are binary, as in nccl-tests");
  bench->add_option("-e,--maxbytes", options.most, "Last size");
  bench->add_option("-i,--stepbytes", options.step, "Added to the size at each step");
  bench->add_option("-f,--stepfactor", options.factor, "Multiplies the size instead, if above 1")
      ->check(CLI::Range(1, kMany));
  bench->add_option("-n,--iters", options.iterations, "Timed iterations")->check(CLI::Range(1, kMany));
  bench->add_option("-w,--warmup_iters", options.warm_ups, "Untimed iterations")->check(CLI::Range(0, kMany));
  bench->add_option("-m,--agg_iters", options.operations_per_iteration, "Operations in an iteration")
      ->check(CLI::Range(1, kMany));
  bench->add_option("-N,--run_cycles", options.cycles, "Repeats of the whole sweep")
      ->check(CLI::Range(1, kMany));
  bench->add_option("-c,--check", options.checks, "Further iterations whose data is checked")
      ->check(CLI::Range(0, kMany));
  bench->add_option("-a,--average", options.average, "Over ranks: 0 rank 0, 1 mean, 2 least, 3 most")
      ->check(CLI::Range(0, 3));
  bench->add_option("-d,--datatype", options.type, "float, double, or [u]int8, 32 or 64");
  bench->add_option("-o,--op", options.reduction, "sum, prod, min or max");
  bench->add_option("-T,--timeout", options.timeout_s, "Seconds without progress before giving up")
      ->check(CLI::Range(1, kMany));
  for (const char* flag : {"-g,--ngpus", "-t,--nthreads"}) {
    bench->add_option(flag)->description("Only 1: each rank is a process")->check(CLI::IsMember({"1"}));
  }
  bench->add_option("-z,--blocking")->description("Accepted; every operation is waited for");
  bench->add_option("-J,--output_file", options.json_file, "Also write the JSON object to this file");
  bench->add_flag("--json", options.json, "Print one JSON object instead of the table");
  bench->add_option("--transport", options.transport,
                    "auto, tcp, verbs, dpdk or plugin:NAME; overrides ECHELON_TRANSPORT");
  bench
      ->add_option("--device", options.device,
                   "The device's index; by default, ranks on a host take them in turn")
      ->check(CLI::NonNegativeNumber);
  bench->add_option("--master", options.master, "Rank 0's HOST[:PORT], where the launcher does not give it");
  bench->add_option("--plugin", options.plugin,
                    "The library to load instead of the one built with this command");
  bench->footer(
      "Examples:\n  echelon bench allreduce --ranks 4 -b 8 -e 64M -f 4\n"
      "  echelon bench allreduce --simulate dgx-a100 --ranks 64 -b 1M -e 1G -f 4\n"
      "  srun -N 8 echelon bench alltoall -b 1M -e 1G -f 2 --transport verbs");
  return bench;
}

CLI::App* add_top(CLI::App& app, TopOptions& options) {
  CLI::App* top = app.add_subcommand("top", "Watch the communicators of this host's jobs");
  top->add_option("FOLDER", options.folder, "The jobs' ECHELON_METRICS, if they set it");
  top->add_flag("--once", options.once, "Print the table once, as when the output is not a terminal");
  top->add_flag("--json", options.json, "Print one JSON object instead");
  return top;
}

CLI::App* add_demo(CLI::App& app, DemoOptions& options) {
  CLI::App* demo =
      app.add_subcommand("demo", "Play a job over paced loopback links, with the ordering off and on");
  demo->add_option("SCENARIO", options.scenario,
                   "A scenario with one small job; by default examples/demo.yaml");
  demo->add_option("-n,--iterations", options.iterations, "Timed iterations of each run")
      ->check(CLI::Range(1, kMany));
  demo->add_option("--plugin", options.plugin,
                   "The library to load instead of the one built with this command");
  demo->add_flag("--json", options.json, "Print one JSON object instead of text");
  return demo;
}

void add_etcd_flags(CLI::App& command, EtcdFlags& flags) {
  command.add_option("--etcd", flags.endpoints, "Its members' client addresses, with commas between");
  command.add_option("--prefix", flags.prefix, "For this cluster's keys");
  command.add_option("--cacert", flags.authority, "For TLS: the authority that signed etcd's certificate")
      ->check(CLI::ExistingFile);
  CLI::Option* certificate =
      command.add_option("--cert", flags.certificate, "A client certificate")->check(CLI::ExistingFile);
  command.add_option("--key", flags.key, "Its key")->check(CLI::ExistingFile)->needs(certificate);
  CLI::Option* user = command.add_option("--user", flags.user, "For etcd's authentication");
  user->needs(
      command.add_option("--password-file", flags.password_file, "Holds that user's password")->needs(user));
}

CLI::App* add_agent(CLI::App& app, AgentOptions& options) {
  CLI::App* agent =
      app.add_subcommand("agent", "Publish this host's jobs in etcd, and hand them the cluster's plan");
  add_etcd_flags(*agent, options.etcd);
  agent->add_option("--host", options.host, "This host's name in the topology, if that is not its own");
  agent->add_option("--shared", options.folders, "The jobs' ECHELON_SHARED, if they set it; may be repeated");
  agent->footer("Example:\n  echelon agent --etcd etcd1:2379,etcd2:2379,etcd3:2379 --cacert ca.pem");
  return agent;
}

CLI::App* add_coordinator(CLI::App& app, CoordinatorOptions& options) {
  CLI::App* coordinator = app.add_subcommand("coordinator", "Plan the cluster's jobs as they come and go");
  coordinator->add_option("--topology", options.planning.topology, "The cluster: a name or a file")
      ->required();
  add_assumed_flags(*coordinator, options.planning.assumed);
  coordinator->add_option("--gpus", options.gpus, "Grow a named cluster to hold so many")
      ->check(CLI::Range(0, kMostRanks));
  add_search_flags(*coordinator, options.planning);
  add_etcd_flags(*coordinator, options.etcd);
  coordinator->footer(
      "Example:\n  echelon coordinator --topology cluster.yaml --classes 3 --etcd etcd1:2379");
  return coordinator;
}

/// Declares a command, and has it run once the whole line has been parsed.
template <typename Options>
void add_command(CLI::App& app, CLI::App* (*declare)(CLI::App&, Options&), int (*run)(const Options&),
                 std::optional<int>& status) {
  const auto options = std::make_shared<Options>();
  declare(app, *options)->callback([options, run, &status] { status = run(*options); });
}

int run(int count, char** arguments) {
  CLI::App app("Echelon finishes a training job's transfers in the order that its GPUs need them.",
               "echelon");
  app.set_version_flag("--version", "echelon " ECHELON_VERSION);
  app.option_defaults()->always_capture_default();
  app.require_subcommand(0, 1);
  std::optional<int> status;
  add_command(app, add_sim, run_sim, status);
  add_command(app, add_replay, run_replay, status);
  add_command(app, add_topo, run_topo, status);
  add_command(app, add_plan, run_plan, status);
  add_command(app, add_calibrate, run_calibrate, status);
  add_command(app, add_bench, run_bench, status);
  add_command(app, add_top, run_top, status);
  add_command(app, add_demo, run_demo, status);
  add_command(app, add_agent, run_agent, status);
  add_command(app, add_coordinator, run_coordinator, status);
  try {
    app.parse(count, arguments);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kErrorStatus;
  }
  if (status) return *status;
  std::fputs(app.help().c_str(), stderr);
  return kErrorStatus;
}

}  // namespace
}  // namespace echelon::cli

int main(int count, char** arguments) {
  try {
    return echelon::cli::run(count, arguments);
  } catch (const std::bad_alloc&) {
    std::fputs("echelon: the input needs more memory than this process may have\n", stderr);
    return echelon::cli::kErrorStatus;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "echelon: %s\n", error.what());
    return echelon::cli::kErrorStatus;
  }
}
