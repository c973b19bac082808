#include "tests/rig/through_the_abi.h"

#include <dlfcn.h>
#include <link.h>

#include "tests/standin/debug_info.h"

namespace echelon::rig {

driver::Net& open_the_plugin() {
  static const driver::PluginLibrary library("libnccl-net-echelon.so");
  return *driver::Net::open(library, driver::kNewestNetVersion).release();
}

driver::Net& open_built_in(const std::string& nccl, const std::string& name) {
  link_map* map = nullptr;
  dlinfo(dlopen(nccl.c_str(), RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &map);
  const auto* table =
      reinterpret_cast<void*>(map->l_addr + standin::DebugInfo(nccl).symbols_starting(name).at(name).address);
  return *new driver::Net(table, driver::kNewestNetVersion, -1);
}

Ends connect_to_itself(driver::Net& net) {
  driver::Handle handle{};
  void* listener = net.listen(net.devices() - 1, handle);
  Ends ends;
  while (ends.sender == nullptr || ends.receiver == nullptr) {
    if (ends.sender == nullptr) ends.sender = net.connect(0, handle);
    if (ends.receiver == nullptr) ends.receiver = net.accept(listener);
  }
  net.close_listener(listener);
  return ends;
}

}  // namespace echelon::rig
