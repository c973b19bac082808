#pragma once

// Declares the commands and their flags. Only this folder knows CLI11.

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/locations.h"

namespace echelon::cli {

/// Of the command that ran.
using Status = std::optional<int>;

void add_simulator_commands(CLI::App& app, Status& status);
void add_host_commands(CLI::App& app, Status& status);
void add_cluster_commands(CLI::App& app, Status& status);
void add_completion(CLI::App& app, Status& status);

void add_assumed_flags(CLI::App& command, AssumedFlags& flags);
CLI::Option* add_network_flag(CLI::App& command, std::string& network);
void add_gpu_flags(CLI::App& command, GpuFlags& flags);
void add_search_flags(CLI::App& command, ScenarioFlags& flags);
/// How a scenario or a trace is read.
void add_input_flags(CLI::App& command, ScenarioFlags& flags);

/// Declares a command, and has it run once the whole line has been parsed.
template <typename Options>
void add_command(CLI::App& app, CLI::App* (*declare)(CLI::App&, Options&), int (*run)(const Options&),
                 Status& status) {
  const auto options = std::make_shared<Options>();
  declare(app, *options)->callback([options, run, &status] { status = run(*options); });
}

}  // namespace echelon::cli
