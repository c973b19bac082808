#pragma once

#include "base/input_file.h"
#include "cli/commands.h"
#include "cli/parse_flag.h"
#include "sim/search/plan_search.h"
#include "workload/compute/gpu_catalogue.h"

namespace echelon::cli {

std::shared_ptr<GpuCatalogue> gpu_catalogue(const GpuFlags& flags, bool is_afresh = false);
/// Knows where the named topologies and models are, and how to estimate compute times.
ScenarioOptions scenario_options(const AssumedFlags& flags = {},
                                 const std::shared_ptr<GpuCatalogue>& catalogue = {});
/// Says on standard error what it had to assume.
Topology read_topology(const std::string& name, const AssumedFlags& flags, int gpus);
void print(const Diagnostics& diagnostics);
void apply_hardware_flags(const ScenarioFlags& flags, Hardware& hardware);
/// Throws InputError if writing `output` would destroy an input.
void refuse_to_overwrite(const FilesRead& inputs, const std::string& output);
sim::SearchOptions search_options(const ScenarioFlags& flags);

/// For the flow model: slows the links that are slow throughout, and says on standard error if that leaves
/// other faults out.
void apply_lasting_faults(Topology& topology);

}  // namespace echelon::cli
