#include "cli/flags/flags.h"
#include "workload/job/task.h"

namespace echelon::cli {
namespace {

void add_etcd_flags(CLI::App& command, cluster::EtcdFlags& flags) {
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

CLI::App* add_agent(CLI::App& app, cluster::AgentOptions& options) {
  CLI::App* agent =
      app.add_subcommand("agent", "Publish this host's jobs in etcd, and hand them the cluster's plan");
  add_etcd_flags(*agent, options.etcd);
  agent->add_option("--host", options.host, "This host's name in the topology, if that is not its own");
  agent->add_option("--shared", options.folders, "The jobs' ECHELON_SHARED, if they set it; may be repeated");
  agent->add_flag("--power", options.power, "Also publish what the GPUs draw, for `echelon power --live`");
  agent->add_flag("--allow-clocks", options.allows_clocks,
                  "And let `echelon power --apply` limit their clocks; etcd must ask for a password");
  agent->add_option("--clock-state", options.clock_state,
                    "Lists the limited GPUs, to restore them after a crash");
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

CLI::App* add_power(CLI::App& app, PowerOptions& options) {
  CLI::App* power = app.add_subcommand("power", "Spend slack on energy, or keep jobs within a power budget");
  power
      ->add_option("SCENARIO", options.scenario.file,
                   "A scenario or a trace. Live, it gives jobs' slack and deadlines")
      ->transform(or_shipped);
  add_input_flags(*power, options.scenario);
  power->add_option("--slowdown", options.slowdown, "What spending slack may add to an iteration");
  CLI::Option* budget = power->add_option("--budget", options.budget,
                                          "For all the GPUs, such as 40kW; in a simulation also 80%");
  power->add_option("--interval", options.interval, "Between the controller's steps");
  CLI::Option* curves =
      power
          ->add_option("--curves", options.curves,
                       "In place of a scenario, draw jobs from a CSV file of power limits; may be repeated")
          ->allow_extra_args(false)
          ->needs(budget);
  power->add_option("--gpus", options.gpus, "For those jobs")
      ->check(CLI::Range(1, kMostRanks))
      ->needs(curves);
  power->add_option("--seed", options.scenario.seed, "For those jobs, and for the noise")
      ->check(CLI::Range(0, INT_MAX));
  CLI::Option* live =
      power->add_flag("--live", options.live, "Advise on the cluster whose agents run with --power")
          ->needs(budget)
          ->excludes(curves);
  power->add_flag("--apply", options.apply, "Have the agents set the clocks, until this command ends")
      ->needs(live);
  add_etcd_flags(*power, options.etcd);
  power->add_flag("--timing", options.timing, "Also say how long a decision took");
  power->add_flag("--json", options.json, "Print JSON instead of tables; live, an object for each step");
  power->footer(
      "Examples:\n  echelon power examples/uneven-pipeline.yaml\n"
      "  echelon power examples/two-jobs.yaml --budget 80%\n"
      "  echelon power --live --budget 40kW --etcd etcd1:2379");
  return power;
}

}  // namespace

void add_cluster_commands(CLI::App& app, Status& status) {
  add_command(app, add_agent, cluster::run_agent, status);
  add_command(app, add_coordinator, run_coordinator, status);
  add_command(app, add_power, run_power, status);
}

}  // namespace echelon::cli
