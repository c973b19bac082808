#pragma once

#include "cluster/service.h"

namespace echelon::cluster {

/// Carries a host's reports to etcd and its plans back, until a signal ends it. Returns the exit status.
int run_agent(const AgentOptions& options);

}  // namespace echelon::cluster
