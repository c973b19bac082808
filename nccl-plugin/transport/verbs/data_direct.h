#pragma once

// Data Direct: a ConnectX-8 has a second PCI function that sits under the GPU's own switch, and reaches GPU
// memory that is registered for it without crossing the CPU.

#include <infiniband/verbs.h>

#include <optional>
#include <string>

namespace echelon::plugin {

/// That function's place in sysfs, if the device, the kernel and libmlx5 all have the feature.
std::optional<std::string> data_direct_path(ibv_context* context);
/// As ibv_reg_dmabuf_mr, for a device that has such a path.
ibv_mr* register_for_data_direct(ibv_pd* domain, std::uint64_t offset, std::size_t size,
                                 std::uint64_t address, int dma_buf, int access);

}  // namespace echelon::plugin
