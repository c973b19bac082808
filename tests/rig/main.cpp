#include <CLI/CLI.hpp>
#include <cstdio>
#include <map>

#include "tests/rig/programs.h"

int main(int count, char** arguments) {
  using namespace echelon::rig;
  const std::map<std::string, int (*)(const Options&)> programs{{"collectives", run_collectives},
                                                                {"recreate", run_recreate},
                                                                {"restart", run_restart},
                                                                {"disturbed", run_disturbed},
                                                                {"vetoed", run_vetoed},
                                                                {"split", run_split},
                                                                {"hinted", run_hinted},
                                                                {"footprint", run_footprint},
                                                                {"announced-behind", run_announced_behind},
                                                                {"started-behind", run_started_behind},
                                                                {"dead-peer", run_dead_peer},
                                                                {"overtake", run_overtake},
                                                                {"sweep", run_sweep},
                                                                {"instructions", run_instructions},
                                                                {"play", run_scenario}};
  CLI::App app("Runs a program on a released NCCL, with a stand-in for the GPU.", "nccl-rig");
  Options options;
  std::string program;
  app.add_option("PROGRAM", program)->required()->check(CLI::IsMember(programs));
  app.add_option("SCENARIO", options.scenario, "What `play` plays");
  app.add_option("--nccl", options.nccl, "The path of libnccl.so.2")->required();
  app.add_option("--ranks", options.ranks)->check(CLI::Range(1, 1024));
  app.add_option("--gpus", options.layout.gpus, "Ranks on each host; `play` takes them from its scenario")
      ->check(CLI::Range(1, 64));
  app.add_option("--nics", options.layout.nics, "RDMA NICs on each host, named as Soft-RoCE's")
      ->check(CLI::Range(0, 8));
  app.add_option("--ports", options.layout.ports, "Ports on each of those")->check(CLI::Range(1, 4));
  app.add_option("--sizes", options.sizes, "In bytes")->delimiter(',');
  app.add_option("--iterations", options.iterations);
  app.add_option("--until", options.stop_file, "Stop playing soon after this file appears");
  app.add_option("--while-idle", options.while_idle, "A shell command for `disturbed`");
  app.add_option("--before-restart", options.before_restart, "Another");
  app.add_flag("--check-all", options.check_all, "Check the data of every iteration played");
  app.add_option("--scale", options.scale, "Multiplies a scenario's sizes and times");
  app.add_flag("--vary-sizes", options.varies_sizes,
               "Shrink each transfer played by up to a half, at random");
  app.add_option("--skip", options.skipped_share, "The share of transfers to leave out, at random");
  app.add_option("--omit", options.omitted, "RANK,ITERATION,N: that rank alone skips its Nth collective then")
      ->delimiter(',')
      ->expected(3);
  app.add_option("--seconds", options.seconds, "How long `sweep` stays at a size");
  app.add_option("--seed", options.seed);
  app.add_option("--timeout", options.timeout_s, "Seconds until every rank is ended");
  app.add_option("--set", options.host_variables, "NAME=VALUE for each rank, with {} for its host's index");
  app.add_flag("--namespaces", options.namespaces, "Host i is the network namespace hi");
  CLI11_PARSE(app, count, arguments);
  if (options.sizes.empty() && program == "collectives") options.sizes = {0, 4, 4096, 1 << 20};
  try {
    return programs.at(program)(options);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nccl-rig: %s\n", error.what());
    return 2;
  }
}
