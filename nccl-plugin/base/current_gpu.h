#pragma once

#include <optional>
#include <string>

namespace echelon::plugin {

/// The UUID of the GPU that this thread's CUDA context is on, as NVML spells it. A number would not do:
/// containers, Slurm and CUDA each count a host's GPUs in their own way. Absent if there is no context.
std::optional<std::string> current_gpu_uuid();

}  // namespace echelon::plugin
