// The real plugin, except that each send's last byte is changed on its way out.

#include <dlfcn.h>

#include "nccl-plugin/abi/net.h"
#include "nccl-plugin/abi/profiler.h"
#include "nccl-plugin/base/boundary.h"

namespace echelon::abi {
namespace {

template <typename Table>
const Table& real(const char* name) {
  return *static_cast<Table*>(dlsym(dlopen(ECHELON_PLUGIN, RTLD_NOW | RTLD_LOCAL), name));
}

NetTable<12> corrupting() {
  NetTable<12> table = real<NetTable<12>>("ncclNetPlugin_v12");
  static const auto send = table.send;
  table.send = [](void* sender, void* data, std::size_t size, int tag, void* memory, void* step,
                  void** request) {
    if (size > 0) static_cast<char*>(data)[size - 1] = 0x55;
    return send(sender, data, size, tag, memory, step, request);
  };
  return table;
}

}  // namespace

extern "C" {
ECHELON_EXPORT NetTable<12> ncclNetPlugin_v12 = corrupting();
ECHELON_EXPORT ProfilerTable<7> ncclProfiler_v7 = real<ProfilerTable<7>>("ncclProfiler_v7");
}

}  // namespace echelon::abi
