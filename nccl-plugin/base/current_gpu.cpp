#include "nccl-plugin/base/current_gpu.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <memory>

namespace echelon::plugin {

std::optional<std::string> current_gpu_uuid() {
  // A process that has not loaded the driver has no context, and we must not start one.
  const std::unique_ptr<void, int (*)(void*)> driver(dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD),
                                                     dlclose);
  if (!driver) return std::nullopt;
  const auto get_device = reinterpret_cast<int (*)(int*)>(dlsym(driver.get(), "cuCtxGetDevice"));
  // This version names a MIG instance, and not the whole GPU, whose clock other tenants share.
  const auto get_uuid = reinterpret_cast<int (*)(void*, int)>(dlsym(driver.get(), "cuDeviceGetUuid_v2"));
  int device = 0;
  std::array<unsigned char, 16> bytes{};
  if (get_device == nullptr || get_uuid == nullptr || get_device(&device) != 0 ||
      get_uuid(bytes.data(), device) != 0)
    return std::nullopt;
  std::string uuid = "GPU";
  for (std::size_t index = 0; index < bytes.size(); ++index) {
    const bool opens_a_group = index == 0 || (index >= 4 && index <= 10 && index % 2 == 0);
    uuid += fmt::format("{}{:02x}", opens_a_group ? "-" : "", bytes[index]);
  }
  return uuid;
}

}  // namespace echelon::plugin
