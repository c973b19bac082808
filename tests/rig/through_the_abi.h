#pragma once

#include "bench/driver/net.h"

namespace echelon::rig {

/// The plugin, or the transport of that name (ncclNetIb, ncclNetSocket) in an NCCL that is loaded and has the
/// newest net interface. Neither is ever closed.
driver::Net& open_the_plugin();
driver::Net& open_built_in(const std::string& nccl, const std::string& name);

struct Ends {
  void* sender = nullptr;
  void* receiver = nullptr;
};

/// From the first device to the last.
Ends connect_to_itself(driver::Net& net);

}  // namespace echelon::rig
