#include "nccl-plugin/base/launcher.h"

#include <initializer_list>

#include "nccl-plugin/base/settings.h"
#include "scheduler/base/text.h"

namespace echelon::plugin {
namespace {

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

std::string launcher_job() {
  const std::string run = environment("TORCHELASTIC_RUN_ID").value_or("none");
  const auto slurm = environment("SLURM_JOB_ID");
  // One torchrun job may span several of Slurm's steps.
  if (slurm && environment("TORCHELASTIC_RUN_ID"))
    return "slurm-" + *slurm + "-" + first_set({"MASTER_PORT"});
  if (slurm) return "slurm-" + *slurm + "." + environment("SLURM_STEP_ID").value_or("0");
  const auto master = environment("MASTER_ADDR");
  if (!master) return run != "none" ? "torchrun-" + run : "";
  return "torchrun-" + (run != "none" ? run + "@" : "") + *master + ":" + first_set({"MASTER_PORT"});
}

std::optional<int> launcher_local_rank() {
  return gpu_number(first_set({"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"}));
}

}  // namespace echelon::plugin
