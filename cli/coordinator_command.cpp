#include "cli/scenario_input.h"
#include "cluster/coordinator.h"

namespace echelon::cli {

int run_coordinator(const CoordinatorOptions& options) {
  const ScenarioFlags& flags = options.planning;
  Topology topology = read_topology(flags.topology.value(), flags.assumed, options.gpus);
  apply_lasting_faults(topology);
  cluster::coordinate(options.etcd, topology, scenario_options(), search_options(flags));
  return 0;
}

}  // namespace echelon::cli
