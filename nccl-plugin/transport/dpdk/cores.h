#pragma once

#include <sched.h>

#include <string>

namespace echelon::plugin {

/// DPDK's argument for one logical core that may run on any of those CPUs. With none named, DPDK starts a
/// thread for each CPU. RTE_MAX_LCORE limits the numbers of logical cores, and not those of their CPUs.
inline std::string cores_argument(const cpu_set_t& allowed) {
  std::string cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus += (cpus.empty() ? "" : ",") + std::to_string(cpu);
  }
  return "--lcores=0@(" + (cpus.empty() ? "0" : cpus) + ")";
}

}  // namespace echelon::plugin
