#pragma once

#include "nccl-plugin/base/settings.h"
#include "nccl-plugin/transport/transport.h"
#include "nccl-plugin/transport/verbs/no_rdma_device.h"

namespace echelon::plugin {

/// RC queue pairs for each traffic class, on the ports that NCCL_IB_HCA selects. Throws NoRdmaDevice.
std::unique_ptr<Transport> make_verbs_transport(const Settings& settings, int net_version);

}  // namespace echelon::plugin
