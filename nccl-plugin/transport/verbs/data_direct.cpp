#include "nccl-plugin/transport/verbs/data_direct.h"

#include <dlfcn.h>

#include <array>
#include <climits>

#include "nccl-plugin/transport/verbs/library.h"

namespace echelon::plugin {
namespace {

/// All null where the library is absent.
struct Mlx5Library {
  bool (*is_supported)(ibv_device*) = nullptr;
  int (*get_path)(ibv_context*, char*, std::size_t) = nullptr;
  ibv_mr* (*reg_dmabuf_mr)(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int, int, int) = nullptr;
};

const Mlx5Library& mlx5() {
  static const Mlx5Library loaded = [] {
    Mlx5Library calls;
    void* library = dlopen("libmlx5.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return calls;
    look_for(library, "mlx5dv_is_supported", "MLX5_1.8", calls.is_supported);
    look_for(library, "mlx5dv_get_data_direct_sysfs_path", "MLX5_1.25", calls.get_path);
    look_for(library, "mlx5dv_reg_dmabuf_mr", "MLX5_1.25", calls.reg_dmabuf_mr);
    return calls;
  }();
  return loaded;
}

}  // namespace

std::optional<std::string> data_direct_path(ibv_context* context) {
  const auto& [is_supported, get_path, reg_dmabuf_mr] = mlx5();
  std::array<char, PATH_MAX> path{};
  if (is_supported == nullptr || get_path == nullptr || reg_dmabuf_mr == nullptr ||
      !is_supported(context->device) || get_path(context, path.data(), path.size() - 1) != 0)
    return std::nullopt;
  return "/sys" + std::string(path.data());
}

ibv_mr* register_for_data_direct(ibv_pd* domain, std::uint64_t offset, std::size_t size,
                                 std::uint64_t address, int dma_buf, int access) {
  constexpr int kThroughDataDirect = 1;
  return mlx5().reg_dmabuf_mr(domain, offset, size, address, dma_buf, access, kThroughDataDirect);
}

}  // namespace echelon::plugin
