#pragma once

#include "cluster/service.h"
#include "sim/search/plan_search.h"

namespace echelon::cluster {

/// Stands for election and, while it leads, keeps a plan in etcd for each job. A signal ends it.
void coordinate(const EtcdFlags& flags, const Topology& topology, const ScenarioOptions& reading,
                const sim::SearchOptions& search);

}  // namespace echelon::cluster
