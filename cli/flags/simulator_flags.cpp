#include "base/text.h"
#include "cli/flags/flags.h"
#include "scheduler/paths/path_chooser.h"
#include "sim/policy/policy.h"
#include "workload/job/task.h"

namespace echelon::cli {
namespace {

void add_comparison_flags(CLI::App& command, SimOptions& options) {
  add_input_flags(command, options.scenario);
  add_search_flags(command, options.scenario);
  command
      .add_option("--policy", options.policies,
                  "A list of " + join(policy_names()) + "; or all (fair,echelon)")
      ->allow_extra_args(false);
  command.add_option("--enforce", options.enforce, "What the plugin can do, or the fluid model")
      ->transform(CLI::IsMember({"plugin", "ideal"}, CLI::ignore_case));
  add_network_flag(command, options.network);
  command
      .add_option("--warm-up", options.warm_up,
                  "For packets: iterations to run first, in which the plugin learns (40)")
      ->check(CLI::Range(0, 100'000));
  command.add_option("--jitter", options.scenario.jitter,
                     "The standard deviation of compute times, such as 5%");
  command.add_option("--seed", options.scenario.seed, "For the jitter and the ECMP hash")
      ->check(CLI::Range(0, INT_MAX));
  command.add_option("--trials", options.trials, "Further runs, with jitter and other start times")
      ->check(CLI::Range(0, 1000));
  command.add_flag("--steer", options.steer,
                   "Let the plan pin each connection to a path, which the plugin cannot do");
  command.add_option("--paths", options.paths, "As ECHELON_PATHS, for the policies that the plugin enforces")
      ->transform(CLI::IsMember({"auto"}, CLI::ignore_case) |
                  CLI::Range(std::size_t{1}, PathChooser::kMostPaths));
  command.add_flag("--no-advice", options.no_advice,
                   "Only compare the policies, without the default deployment or what else would help");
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
      ->add_option(
          "TRACE", options.scenario.file,
          "A file or a folder: a recording, Chakra, PyTorch profiler, ASTRA-sim, AICB or coflow benchmark")
      ->required()
      ->transform(or_shipped);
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
  sim->add_option("SCENARIO", options.scenario.file, "A scenario in YAML")->required()->transform(or_shipped);
  add_comparison_flags(*sim, options);
  sim->add_flag("--exact", options.exact, "Simulate every micro-batch, however many there are");
  sim->add_option(
         "--sweep", options.sweeps,
         "Compare layouts, like tp=2,4,8, or values of any key, like topology.nic=200G,400G; may be repeated")
      ->allow_extra_args(false)
      ->excludes("--html", "--perfetto", "--csv", "--trials", "--telemetry");
  sim->footer(
      "Examples:\n  echelon sim examples/two-jobs.yaml\n"
      "  echelon sim examples/gpt-pipeline.yaml --policy all --enforce ideal --trials 8\n"
      "  echelon sim examples/llama.yaml --sweep tp=2,4,8 --sweep pp=1,2");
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
  plan->add_option("SCENARIO", options.scenario.file, "A scenario in YAML, or a trace")
      ->required()
      ->transform(or_shipped);
  add_input_flags(*plan, options.scenario);
  add_search_flags(*plan, options.scenario);
  plan->add_option("-o,--output", options.output, "Write the plan to this file, for ECHELON_PLAN");
  plan->add_option("--rank", options.rank, "Show only what this rank sends")->check(CLI::NonNegativeNumber);
  plan->add_flag("--all", options.all_rows, "Do not cut long tables");
  plan->add_flag("--json", options.json, "Print one JSON object instead of tables");
  plan->footer("Example:\n  echelon plan examples/gpt-pipeline.yaml -o gpt.plan");
  return plan;
}

CLI::App* add_calibrate(CLI::App& app, CalibrateOptions& options) {
  CLI::App* calibrate =
      app.add_subcommand("calibrate", "Fit the model of a network or of a GPU to measurements");
  calibrate
      ->add_option("LOG", options.logs,
                   "Logs of nccl-tests, scenarios with 'measured' times, or a CSV file of power limits")
      ->required()
      ->transform(or_shipped);
  calibrate->add_option("--topology", options.topology, "The cluster that ran them: a name or a file");
  add_assumed_flags(*calibrate, options.assumed);
  add_gpu_flags(*calibrate, options.gpus);
  calibrate->add_option("-o,--output", options.output, "Write the fitted topology or constants to this file");
  calibrate
      ->add_flag("--check", options.only_checks,
                 "Fit nothing; only compare the GPU's model with the measurements")
      ->excludes("-o");
  calibrate->add_flag("--afresh", options.afresh,
                      "Start from the data sheet, without the shipped calibrations");
  calibrate->add_option("--collective", options.collective, "For logs that do not say, such as allgather");
  calibrate->add_option("--ranks", options.ranks, "For logs that do not list their ranks")
      ->check(CLI::Range(1, kMostRanks));
  calibrate->add_option("--hosts", options.hosts, "For such logs, how many hosts the ranks were spread over")
      ->check(CLI::Range(1, kMostRanks));
  calibrate->add_flag("--all", options.all_rows, "List the residual of every size");
  calibrate->add_flag("--json", options.json, "Print one JSON object instead of tables");
  calibrate->footer(
      "Examples:\n  echelon calibrate logs/ --topology dgx-a100 -o our-cluster.yaml\n"
      "  echelon calibrate examples/measured-runs.yaml -o our-h100.yaml");
  return calibrate;
}

}  // namespace

void add_simulator_commands(CLI::App& app, Status& status) {
  add_command(app, add_sim, run_sim, status);
  add_command(app, add_replay, run_replay, status);
  add_command(app, add_topo, run_topo, status);
  add_command(app, add_plan, run_plan, status);
  add_command(app, add_calibrate, run_calibrate, status);
}

}  // namespace echelon::cli
