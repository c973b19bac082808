#include "cli/flags/flags.h"
#include "workload/job/task.h"

namespace echelon::cli {
namespace {

constexpr int kMany = 1'000'000;

CLI::App* add_bench(CLI::App& app, BenchOptions& options) {
  CLI::App* bench = app.add_subcommand("bench", "Time a collective through the plugin, on host memory");
  bench
      ->add_option("COLLECTIVE", options.collective,
                   "allreduce, allgather, reducescatter, alltoall, sendrecv, broadcast, reduce, gather, "
                   "scatter or hypercube")
      ->required();
  bench->add_option("--ranks", options.ranks, "Local ranks to start (2), unless a launcher started this one")
      ->check(CLI::Range(1, kMostRanks));
  bench->add_option("--simulate", options.simulated_topology,
                    "Predict the sweep on this topology, by default on all its GPUs");
  add_network_flag(*bench, options.network)->needs("--simulate");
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
  bench->add_option("-d,--datatype", options.type,
                    "half, bfloat16, f8e4m3, f8e5m2, float, double, or [u]int8, 32 or 64");
  bench->add_option("-o,--op", options.reduction, "sum, prod, min or max");
  bench->add_option("-r,--root", options.root, "Of a broadcast, a reduce, a gather or a scatter")
      ->check(CLI::NonNegativeNumber);
  bench
      ->add_option("--background", options.background,
                   "A collective that runs all the while, on another communicator")
      ->excludes("--simulate");
  bench->add_option("--background-size", options.background_size, "Its size")->needs("--background");
  bench->add_flag("--compare", options.compare, "Run it with NCCL's behaviour and with Echelon's, in turn")
      ->excludes("--simulate");
  bench->add_option("--rounds", options.rounds, "Runs of each, every one on new connections")
      ->needs("--compare")
      ->check(CLI::Range(3, 1000));
  bench->add_option("--html", options.html, "Also write a page to this file");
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
  bench->add_option("--master", options.master,
                    "The HOST[:PORT] at which rank 0 listens; by default the launcher's");
  bench->add_option("--plugin", options.plugin,
                    "The library to load instead of the one built with this command");
  bench->footer(
      "Examples:\n  echelon bench allreduce --ranks 4 -b 8 -e 64M -f 4\n"
      "  echelon bench allreduce --simulate dgx-a100 --ranks 64 -b 1M -e 1G -f 4\n"
      "  srun -N 8 echelon bench alltoall -b 1M -e 1G -f 2 --transport verbs\n"
      "  srun -N 8 echelon bench allreduce -b 64M -e 64M --compare");
  return bench;
}

CLI::App* add_top(CLI::App& app, TopOptions& options) {
  CLI::App* top = app.add_subcommand("top", "Watch the communicators of this host's jobs");
  top->add_option("FOLDER", options.folder, "The jobs' ECHELON_METRICS, if they set it");
  top->add_flag("--once", options.once, "Print the table once, as when the output is not a terminal");
  top->add_flag("--json", options.json, "Print one JSON object instead");
  top->footer("Examples:\n  echelon top\n  echelon top /var/lib/node_exporter --json");
  return top;
}

CLI::App* add_diagnose(CLI::App& app, DiagnoseOptions& options) {
  CLI::App* diagnose =
      app.add_subcommand("diagnose", "Name the late rank, the slow link or the hang in a job's recordings");
  diagnose->add_option("FOLDER", options.folder, "The job's ECHELON_RECORD, with every rank's files")
      ->required()
      ->check(CLI::ExistingDirectory);
  diagnose->add_option("--html", options.html, "Also write a page to this file");
  diagnose->add_flag("--json", options.json, "Print one JSON object instead of text");
  diagnose->footer("Example:\n  echelon diagnose recording/ --html diagnosis.html");
  return diagnose;
}

CLI::App* add_demo(CLI::App& app, DemoOptions& options) {
  CLI::App* demo =
      app.add_subcommand("demo", "Play a job over paced loopback links, with the ordering off and on");
  demo->add_option("SCENARIO", options.scenario,
                   "A scenario with one small job; by default examples/demo.yaml")
      ->transform(or_shipped);
  demo->add_option("-n,--iterations", options.iterations, "Timed iterations of each run")
      ->check(CLI::Range(1, kMany));
  demo->add_option("--plugin", options.plugin,
                   "The library to load instead of the one built with this command");
  demo->add_flag("--json", options.json, "Print one JSON object instead of text");
  demo->footer("Examples:\n  echelon demo\n  echelon demo examples/demo.yaml -n 5 --json");
  return demo;
}

CLI::App* add_telemetry(CLI::App& app, TelemetryOptions& options) {
  CLI::App* telemetry =
      app.add_subcommand("telemetry", "Record the power, temperatures and clocks of this host's GPUs");
  telemetry->add_option("FOLDER", options.folder, "For a CSV file of each metric and GPU")->required();
  telemetry->add_option("--interval", options.interval, "Between samples");
  telemetry->add_option("--duration", options.duration, "By default, until a signal ends it");
  telemetry->add_option("--first-rank", options.first_rank, "The rank on this host's first GPU")
      ->check(CLI::Range(0, kMostRanks));
  telemetry->footer("Example:\n  echelon telemetry readings/ --duration 60s");
  return telemetry;
}

CLI::App* add_doctor(CLI::App& app, DoctorOptions& options) {
  CLI::App* doctor =
      app.add_subcommand("doctor", "Say what the plugin will do on this host, and what to mend or export");
  doctor->add_option("--nccl", options.nccl, "The libnccl.so.2 that the job will load, if it is not found")
      ->check(CLI::ExistingFile);
  doctor->add_option("--plugin", options.plugin,
                     "The library to load instead of the one built with this command");
  doctor->add_flag("--json", options.json, "Print one JSON object instead of text");
  doctor->footer("Examples:\n  echelon doctor\n  ECHELON_TRANSPORT=verbs srun -N 8 echelon doctor --json");
  return doctor;
}

}  // namespace

void add_host_commands(CLI::App& app, Status& status) {
  add_command(app, add_doctor, run_doctor, status);
  add_command(app, add_demo, run_demo, status);
  add_command(app, add_bench, run_bench, status);
  add_command(app, add_top, run_top, status);
  add_command(app, add_diagnose, run_diagnose, status);
  add_command(app, add_telemetry, run_telemetry, status);
}

}  // namespace echelon::cli
