#include "nccl-plugin/base/launcher.h"

#include <initializer_list>

#include "base/text.h"
#include "nccl-plugin/base/master_address.h"
#include "nccl-plugin/base/settings.h"

namespace echelon::plugin {
namespace {

/// Hosts may spell one master as a name, a full name, an address or, on the master itself, localhost.
std::string master_as_all_know_it(const std::string& master, const std::string& port) {
  const auto address = address_of_host(master);
  if (!address) return lowercase(master.substr(0, master.find('.')));
  if (!is_loopback(*address)) return *address;
  const auto called = address_called_at(static_cast<int>(parse_integer(port).value_or(0)));
  return called ? *called : outward_address().value_or("localhost");
}

std::string first_set(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (const auto value = environment(name)) return *value;
  }
  return "";
}

std::optional<int> gpu_number(const std::string& text) {
  const auto number = parse_integer(text);
  return number && *number >= 0 && *number < 1024 ? std::optional<int>(*number) : std::nullopt;
}

}  // namespace

bool is_under_mpirun() { return !first_set({"OMPI_COMM_WORLD_RANK", "MPI_LOCALRANKID"}).empty(); }

/// The innermost launcher decides, as torchrun and mpirun are often started by Slurm.
std::string launcher_job() {
  const auto run = environment("TORCHELASTIC_RUN_ID");
  const auto slurm = environment("SLURM_JOB_ID");
  const std::string port = first_set({"MASTER_PORT"});
  // One torchrun job may span several of Slurm's steps.
  if (run && slurm) return "slurm-" + *slurm + "-" + port;
  if (run && *run != "none") return "torchrun-" + *run + (port.empty() ? "" : ":" + port);
  // mpirun's own host has no step, and those that it reaches by ssh have nothing of Slurm's.
  if (const auto id = environment("PMIX_NAMESPACE"); id && !run && environment("OMPI_COMM_WORLD_RANK")) {
    const auto key = environment(kOpenMpiJobKey);  // Before Open MPI 5, the id has only 16 bits that vary.
    return "mpirun-" + *id + (key ? "-" + key->substr(0, 8) : "");
  }
  if (slurm && is_under_mpirun()) return "slurm-" + *slurm + ".mpirun";
  if (slurm) return "slurm-" + *slurm + "." + environment("SLURM_STEP_ID").value_or("batch");
  const auto master = environment("MASTER_ADDR");
  return master ? "torchrun-" + master_as_all_know_it(*master, port) + ":" + port : "";
}

std::optional<int> launcher_local_rank() {
  return gpu_number(first_set({"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}));
}

}  // namespace echelon::plugin
