#include "cli/flags/flags.h"
#include "scheduler/plan/plan.h"
#include "workload/job/task.h"
#include "workload/topology/topology.h"

namespace echelon::cli {

CLI::Option* add_network_flag(CLI::App& command, std::string& network) {
  return command.add_option("--network", network, "Simulate flows, or packets through the plugin's own code")
      ->transform(CLI::IsMember({"flow", "packet"}, CLI::ignore_case));
}

void add_assumed_flags(CLI::App& command, AssumedFlags& flags) {
  command.add_option("--link-rate", flags.link_rate,
                     "Each host's link, with no topology or with Slurm's (200Gbps)");
  command
      .add_option("--gpus-per-node", flags.gpus_per_node,
                  "In Slurm's topology (1) or ibnetdiscover's (one for each port)")
      ->check(CLI::Range(1, HostShape::kMostGpus));
  command.add_option("--oversubscription", flags.oversubscription,
                     "Of the leaves in Slurm's topology, such as 4:1");
}

void add_gpu_flags(CLI::App& command, GpuFlags& flags) {
  command.add_option("--gpu", flags.gpu, "A name, such as h100, or a file, in place of the hosts' own");
  command.add_option("--calibration", flags.calibrations, "A file from `echelon calibrate`; may be repeated")
      ->allow_extra_args(false);
}

void add_search_flags(CLI::App& command, ScenarioFlags& flags) {
  command.add_option("--classes", flags.classes, "Traffic classes that the switches have; 1 for none")
      ->check(CLI::Range(1, kMostTrafficClasses));
  command.add_option("--floor", flags.floor,
                     "No job may fall below this share of its speed under fair sharing");
  command.add_option("--effort", flags.effort, "Scales the plan search; 0 tries only fixed rules")
      ->check(CLI::Range(0.0, 1000.0));
  command.add_flag("--no-phases", flags.no_phases, "Give jobs no time slots, which go by the clock");
}

void add_input_flags(CLI::App& command, ScenarioFlags& flags) {
  command.add_option("--topology", flags.topology, "A name or a file, in place of any that the input has");
  command.add_option("--ranks", flags.ranks, "The job's, for a trace that does not say")
      ->check(CLI::Range(1, kMostRanks));
  add_assumed_flags(command, flags.assumed);
  add_gpu_flags(command, flags.gpus);
  command.add_option("--power-limit", flags.power_limit, "Each GPU's, such as 300W");
  CLI::Option* telemetry = command
                               .add_option("--telemetry", flags.telemetry,
                                           "A folder from `echelon telemetry`, to set beside the run")
                               ->check(CLI::ExistingDirectory);
  command.add_flag("--drive", flags.drive, "Take the GPUs' clocks and inlet temperatures from it")
      ->needs(telemetry);
  command.add_option("--window", flags.window,
                     "Post receives late; a send stalls after this much, such as 4MiB");
  command.add_option("--overlap-slowdown", flags.overlap_slowdown,
                     "What a collective costs the compute beside it, such as 10%");
}

}  // namespace echelon::cli
